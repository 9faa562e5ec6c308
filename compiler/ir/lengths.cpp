#include "compiler/ir/lengths.h"

#include <algorithm>

namespace smelt {

size_t Lengths::caller_outputs() const {
  const auto has_next = [](const State& state) { return state.output.has_value(); };
  return outputs.size() - std::ranges::count_if(states, has_next) - (has_report() ? 1 : 0);
}

Dims Lengths::bounds() const {
  Dims result;
  for (const Dimension& dimension : dimensions) result.push_back(dimension.bound);
  return result;
}

Dims coordinates_of(const Lengths::Formula& formula) {
  Dims coordinates;
  for (const Instr& instr : formula.code) {
    if (instr.op == Op::Coord) coordinates.push_back(instr.integer);
  }
  return coordinates;
}

std::optional<size_t> dimension_of(const Lengths::Formula& formula) {
  return formula.result().op == Op::Coord ? std::optional(formula.result().integer) : std::nullopt;
}

Scalar read_formula(ExprBuilder& builder, const Lengths::Formula& formula, const std::function<Scalar(int64_t)>& read) {
  Index position;
  for (const Instr& instr : formula.code) {
    if (instr.op != Op::Coord) continue;
    position.resize(std::max<size_t>(position.size(), instr.integer + 1));
    // The clamp tells the simplifier its range.
    position[instr.integer] = clamp(cast(read(instr.integer), DType::I64), 0, instr.range.max);
  }
  return builder.splice(formula, position, {}).back();
}

Scalar read_formula(MapBuilder& map, ValueId lengths, const Lengths::Formula& formula) {
  return read_formula(map, formula, [&](int64_t dimension) { return map.read(lengths, {map.integer(dimension)}); });
}

ValueId source_of(const Graph& graph, const Limit& limit) {
  return limit.measure >= 0 ? limit.measure : lengths_of(graph);
}

Scalar read_limit(ExprBuilder& builder, const Graph& graph, const Limit& limit,
                  const std::function<Scalar(ValueId, const Index&)>& read) {
  const ValueId source = source_of(graph, limit);
  return read_formula(builder, limit.length,
                      [&](int64_t at) { return read(source, Index(graph[source].rank(), builder.integer(at))); });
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
