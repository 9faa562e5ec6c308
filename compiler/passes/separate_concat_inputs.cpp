#include <algorithm>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {

Graph separate_concat_inputs(Graph graph) {
  // Only a Map stores with any strides. A contraction may need its operand without gaps, as the first axis leaves it.
  std::vector<bool> placeable(graph.values.size());
  std::vector<bool> is_multiplied(graph.values.size());
  for (const Node& node : graph.nodes) {
    placeable[node.output()] = node.is<Map>() || node.is<Concat>();
    for (const ValueId input : node.inputs) is_multiplied[input] = is_multiplied[input] || is_contraction(node);
  }
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    if (!node.is<Concat>()) return {};
    Graph& current = rewriter.graph();
    const DType type = current[node.output()].type;
    std::erase_if(node.inputs, [&](ValueId input) { return current[input].size() == 0; });
    for (ValueId& input : node.inputs) {
      if (placeable[input] && current[input].type == type && (!is_multiplied[input] || node.as<Concat>()->axis == 0)) {
        placeable[input] = false;
      } else {
        input = copy(current, input, type);
      }
    }
    return {};
  });
}

}  // namespace smelt
