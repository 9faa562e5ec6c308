#include <algorithm>

#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/split/demand.h"

namespace smelt {
namespace {

/// By the node's first result: the demands that leave out at least half of it. A smaller saving might not pay for
/// the copies that cropped operands can need.
std::vector<std::optional<Demand>> find_small_demands(const Graph& graph) {
  std::vector<std::optional<Box>> wanted(graph.values.size());
  std::vector<std::optional<Demand>> demands(graph.values.size());
  for (const Port& port : graph.outputs) wanted[port.value] = Box::whole(graph[port.value].shape);
  const auto is_empty = [&](ValueId id) { return graph[id].size() == 0; };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Value& result = graph[node->output()];
    const auto is_small = [&](const Box& box) { return element_count(box.shape()) <= result.size() / 2; };
    const Box box = wanted[node->output()].value_or(Box::whole(result.shape));
    std::optional<Demand> demand;
    if (result.size() > 0 && std::ranges::none_of(node->inputs, is_empty)) {
      demand = demand_of(graph, *node, is_small(box) ? box : Box::whole(result.shape));
      if (is_small(demand->result)) demands[node->output()] = demand;
      if (!is_small(demand->result) && !node->is<Map>()) demand.reset();
    }
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Box read = demand ? demand->inputs[i] : Box::whole(graph[node->inputs[i]].shape);
      std::optional<Box>& all = wanted[node->inputs[i]];
      all ? all->include(read) : void(all = read);
    }
  }
  return demands;
}

ValueId compute_block(Graph& graph, const Node& node, const Demand& demand) {
  const DType type = graph[node.output()].type;
  if (node.is<Map>()) {
    MapBuilder map(graph, demand.result.shape());
    return map.add(map.inline_map(node, coords_within(map, demand.result)), type);
  }
  std::vector<ValueId> blocks = node.inputs;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const Shape shape = demand.inputs[i].shape();
    if (shape != graph[blocks[i]].shape) blocks[i] = crop(graph, blocks[i], shape, demand.inputs[i].begin);
  }
  return graph.add(demand.op, blocks, type);
}

}  // namespace

Graph narrow_to_demand(Graph graph) {
  const std::vector<std::optional<Demand>> demands = find_small_demands(graph);
  const auto old_count = static_cast<ValueId>(graph.values.size());
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    const std::optional<Demand>& demand = demands[node.output()];
    // A Map of whole values is left to fusion, and may be an epilogue.
    const auto was_narrowed = [&](ValueId input) { return input >= old_count; };
    if (!demand || (node.is<Map>() && std::ranges::none_of(node.inputs, was_narrowed))) return {};
    const ValueId block = compute_block(current, node, *demand);
    current[node.output()].name.clear();

    // This stands in for the whole until it is fused into its readers, which stay within the block.
    MapBuilder whole(current, current[node.output()].shape);
    Index index = whole.coords();
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] - demand->result.begin[axis];
    return {whole.add(whole.read(block, index), current[block].type)};
  });
}

}  // namespace smelt
