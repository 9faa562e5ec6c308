#include <algorithm>
#include <map>
#include <tuple>

#include "compiler/passes/passes.h"

namespace smelt {

Graph separate_vectors(Graph graph) {
  std::vector<bool> is_taken(graph.values.size());
  std::map<std::tuple<ValueId, std::string, size_t>, ValueId> copies;
  for (Node& node : graph.nodes) {
    for (size_t position = 0; position < node.inputs.size(); ++position) {
      ValueId& input = node.inputs[position];
      const Value value = graph[input];
      if (!value.trained || std::ranges::count(value.shape, 1) + 1 < value.rank()) continue;
      // The turns of an unrolled loop have one origin, and so one copy.
      const std::string reader = node.origins.empty() ? "" : node.origins.back().name;
      const auto [copy, is_new] = copies.try_emplace({input, reader, position}, input);
      if (is_new && is_taken[input]) {
        copy->second = static_cast<ValueId>(graph.values.size());
        graph.values.push_back(value);
      }
      is_taken[input] = true;
      input = copy->second;
    }
  }
  return prune(std::move(graph));
}

}  // namespace smelt
