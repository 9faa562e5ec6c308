#include "compiler/passes/recognise/masks.h"

#include <fmt/format.h>

#include "compiler/ir/print.h"

namespace smelt {

Scalar read_through_maps(Rewriter& rewriter, MapBuilder& map, ValueId value, const Index& index,
                         const std::function<Scalar(ValueId, const Index&)>& read) {
  int maps_left = 64;
  const std::function<Scalar(ValueId, const Index&)> open = [&](ValueId id, const Index& at) {
    const Node* node = rewriter.producer(id);
    if (node == nullptr || !node->is<Map>() || rewriter.graph()[id].is_measure || maps_left-- <= 0) return read(id, at);
    const auto read_input = [&](int64_t input, const Index& place) { return open(node->inputs[input], place); };
    return map.splice(node->as<Map>()->expr, at, read_input).back();
  };
  return open(value, index);
}

std::string masking_of(const Graph& graph, Node node) {
  const int64_t keys = graph[node.inputs[1]].shape[2];
  node.as<Attention>()->scale = 1;
  node.inputs.erase(node.inputs.begin(), node.inputs.begin() + Attention::kFirstTerm);
  const std::string text = print(graph, node);
  return fmt::format("{} keys{}", keys, text.substr(text.find(':')));
}

}  // namespace smelt
