#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// For each value, the last axis along which it can be a part of a Concat. A contraction may need its operand without
/// gaps, as the first axis leaves it, or with gaps only between pixels, as the second does.
Dims last_axes(const Graph& graph, OperandRules rules) {
  Dims last_axis(graph.values.size(), INT64_MAX);
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size() && is_contraction(node); ++i) {
      const ValueId input = node.inputs[i];
      last_axis[input] = std::min<int64_t>(last_axis[input], rules.reads_channel_slice(graph, node, i) ? 1 : 0);
    }
  }
  return last_axis;
}

/// Gives a node a copy as its epilogue where that lets its step write a part, which other nodes read too or which is a
/// reshape of its result.
Graph add_epilogues(Graph graph, OperandRules rules) {
  const Uses uses(graph);
  const Dims last_axis = last_axes(graph, rules);
  std::vector<bool> needs_epilogue(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size() && node.is<Concat>(); ++i) {
      const ValueId part = node.inputs[i];
      if (graph[part].type != graph[node.output()].type || node.as<Concat>()->axis > last_axis[part]) continue;
      needs_epilogue[part] = uses.sole_consumer(part) == Uses::kNone;
      if (const std::optional<ValueId> source = rearranged_source(graph, uses, part)) needs_epilogue[*source] = true;
    }
  }
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    if (!takes_epilogue(node) || !needs_epilogue[node.output()]) return {};
    Graph& current = rewriter.graph();
    const DType type = current[node.output()].type;
    current.nodes.push_back(node);
    return {copy(current, node.output(), type)};
  });
}

}  // namespace

Graph separate_concat_inputs(Graph graph, OperandRules rules) {
  if (rules.fills_concats_early) graph = add_epilogues(std::move(graph), rules);
  const Dims last_axis = last_axes(graph, rules);
  // Only a Map stores with any strides.
  std::vector<bool> placeable(graph.values.size());
  for (const Node& node : graph.nodes) placeable[node.output()] = node.is<Map>() || node.is<Concat>();
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    if (!node.is<Concat>()) return {};
    Graph& current = rewriter.graph();
    const DType type = current[node.output()].type;
    std::erase_if(node.inputs, [&](ValueId input) { return current[input].size() == 0; });
    for (ValueId& input : node.inputs) {
      if (placeable[input] && current[input].type == type && node.as<Concat>()->axis <= last_axis[input]) {
        placeable[input] = false;
      } else {
        input = copy(current, input, type);
      }
    }
    return {};
  });
}

}  // namespace smelt
