#include "compiler/ir/lengths.h"

#include <algorithm>

namespace smelt {

size_t Lengths::caller_outputs() const {
  return outputs.size() - std::ranges::count_if(states, [](const State& state) { return state.output.has_value(); });
}

Dims Lengths::bounds() const {
  Dims result;
  for (const Dimension& dimension : dimensions) result.push_back(dimension.bound);
  return result;
}

std::optional<size_t> dimension_of(const Lengths::Formula& formula) {
  return formula.result().op == Op::Coord ? std::optional(formula.result().integer) : std::nullopt;
}

Scalar read_formula(MapBuilder& map, ValueId lengths, const Dims& bounds, const Lengths::Formula& formula) {
  Index position;
  // The clamp tells the simplifier their ranges.
  for (const int64_t bound : bounds)
    position.push_back(clamp(cast(map.read(lengths, {map.integer(std::ssize(position))}), DType::I64), 0, bound));
  return map.splice(formula, position, {}).back();
}

ValueId lengths_of(const Graph& graph) {
  // A task has no `lengths`, and nor has a model whose own input has that name. Only a task's other ports have none.
  const bool may_have = graph.lengths || (!graph.outputs.empty() && graph.outputs[0].name.empty());
  const auto found = std::ranges::find(graph.inputs.rbegin(), graph.inputs.rend(), kLengthsInput, &Port::name);
  return may_have && found != graph.inputs.rend() ? found->value : -1;
}

bool is_state(const Graph& graph, ValueId value) {
  return graph.lengths && std::ranges::any_of(graph.lengths->states, [&](const Lengths::State& state) {
           return graph.inputs[state.input].value == value ||
                  (state.output && graph.outputs[*state.output].value == value);
         });
}

}  // namespace smelt
