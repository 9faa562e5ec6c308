#include <algorithm>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {

Graph separate_concat_inputs(Graph graph, OperandRules rules) {
  // Only a Map stores with any strides. A contraction may need its operand without gaps, as the first axis leaves it,
  // or with gaps only between pixels, as the second does.
  std::vector<bool> placeable(graph.values.size());
  Dims last_axis(graph.values.size(), INT64_MAX);
  for (const Node& node : graph.nodes) {
    placeable[node.output()] = node.is<Map>() || node.is<Concat>();
    for (size_t i = 0; i < node.inputs.size() && is_contraction(node); ++i) {
      const ValueId input = node.inputs[i];
      last_axis[input] = std::min<int64_t>(last_axis[input], rules.reads_channel_slice(graph, node, i) ? 1 : 0);
    }
  }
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
