#include <algorithm>
#include <cmath>

#include "compiler/ir/origins.h"
#include "compiler/plan/lower/groups.h"
#include "compiler/support/error.h"

namespace smelt {

std::vector<int> private_producers(const Graph& graph, const Uses& uses, const std::vector<int>& nodes) {
  std::vector<int> children;
  for (const int index : nodes) {
    for (const ValueId input : graph.nodes[index].inputs) {
      const int producer = uses.producer(input);
      if (producer == Uses::kNone || uses.sole_consumer(input) != index || graph.nodes[producer].outputs.size() > 1)
        continue;
      if (!std::ranges::binary_search(nodes, producer)) children.push_back(producer);
    }
  }
  std::ranges::sort(children);
  children.erase(std::unique(children.begin(), children.end()), children.end());
  return children;
}

std::vector<int> cheapest_cover(const Graph& graph, const std::vector<Group>& groups,
                                const std::vector<double>& costs) {
  const Uses uses(graph);
  const int count = static_cast<int>(graph.nodes.size());
  std::vector<std::vector<int>> ending_at(count);
  for (int group = 0; group < std::ssize(groups); ++group) ending_at[groups[group].nodes.back()].push_back(group);
  std::vector<bool> uncovered;
  for (const Node& node : graph.nodes) uncovered.push_back(must_run(graph, node));

  // The least cost of storing each node's result, with all that only it needs.
  std::vector<double> least(count, HUGE_VAL);
  std::vector<int> best_group(count, -1);
  for (int node = 0; node < count; ++node) {
    if (!uncovered[node]) least[node] = 0;
    for (const int group : ending_at[node]) {
      double cost = costs[group];
      for (const int child : private_producers(graph, uses, groups[group].nodes)) cost += least[child];
      if (cost < least[node]) std::tie(least[node], best_group[node]) = std::pair(cost, group);
    }
  }

  std::vector<int> cover;
  for (int node = count - 1; node >= 0; --node) {
    if (!uncovered[node]) continue;
    working_on(graph.nodes[node].origins, [&] { SMELT_CHECK(best_group[node] >= 0); });
    cover.push_back(best_group[node]);
    for (const int member : groups[best_group[node]].nodes) uncovered[member] = false;
  }
  std::ranges::reverse(cover);
  return cover;
}

}  // namespace smelt
