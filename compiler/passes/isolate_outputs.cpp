#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/lengths.h"
#include "compiler/passes/passes.h"

namespace smelt {
namespace {

/// Whether a Map chooses between a state and other elements, perhaps before a Map that cuts it to its bound.
bool updates(const Graph& graph, const Uses& uses, ValueId next, ValueId state) {
  const int producer = uses.producer(next);
  if (producer == Uses::kNone || !graph.nodes[producer].is<Map>()) return false;
  const Node& node = graph.nodes[producer];
  if (is_movement(node)) return updates(graph, uses, node.inputs[0], state);
  return node.as<Map>()->expr.result().op == Op::Select && std::ranges::count(node.inputs, state) > 0;
}

}  // namespace

Graph isolate_outputs(Graph graph) {
  graph.current_origins.clear();
  std::vector<bool> stays(graph.outputs.size());
  if (graph.lengths) {
    const Uses uses(graph);
    for (const Lengths::State& state : graph.lengths->states) {
      if (!state.output) continue;
      const ValueId next = graph.outputs[*state.output].value;
      stays[*state.output] = std::ranges::count(graph.outputs, next, &Port::value) == 1 &&
                             updates(graph, uses, next, graph.inputs[state.input].value);
    }
  }
  for (size_t output = 0; output < stays.size(); ++output) {
    if (stays[output]) continue;
    ValueId& value = graph.outputs[output].value;
    const ValueId source = value;
    value = copy(graph, source, graph[source].type);
    graph[value].name = graph[source].name;
  }
  return graph;
}

}  // namespace smelt
