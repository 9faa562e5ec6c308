#include "compiler/plan/states.h"

#include <algorithm>
#include <set>

#include "compiler/ir/lengths.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// The state and, if it has one, its next value.
std::vector<ValueId> values_of(const Graph& graph, size_t state) {
  const Lengths::State& ports = graph.lengths->states[state];
  std::vector<ValueId> values{graph.inputs[ports.input].value};
  if (ports.output) values.push_back(graph.outputs[*ports.output].value);
  return values;
}

bool only_uses(const Node& map, std::initializer_list<Op> more) {
  return std::ranges::all_of(map.as<Map>()->expr.code, [&](const Instr& instr) {
    return !is_float(instr.type) || instr.op == Op::Load || instr.op == Op::Constant || instr.op == Op::Select ||
           instr.op == Op::RoundF16 || instr.op == Op::RoundBF16 || std::ranges::count(more, instr.op) > 0;
  });
}

/// Whether a state is only moved into its next value, so that rounding does not add up, and is otherwise only scaled
/// for products, which would round it anyway.
bool is_cache(const Graph& graph, const Uses& uses, const std::vector<ValueId>& state) {
  std::vector<std::pair<ValueId, bool>> pending;
  for (const ValueId value : state) pending.emplace_back(value, false);
  std::set<std::pair<ValueId, bool>> seen;
  while (!pending.empty()) {
    const auto [value, is_scaled] = pending.back();
    pending.pop_back();
    if (!seen.emplace(value, is_scaled).second) continue;
    if (uses.is_output(value) && (is_scaled || value != state.back())) return false;
    for (const int reader : uses.consumers(value)) {
      const Node& node = graph.nodes[reader];
      if (is_contraction(node)) continue;
      if (!node.is<Concat>() && !(node.is<Map>() && only_uses(node, {Op::Mul}) && is_float(graph[node.output()].type)))
        return false;
      pending.emplace_back(node.output(), is_scaled || (node.is<Map>() && !only_uses(node, {})));
    }
  }
  return true;
}

void narrow(Graph& graph, size_t state, DType type) {
  const std::vector<ValueId> values = values_of(graph, state);
  for (const ValueId value : values) {
    if (!graph[value].constant) graph[value].type = type;
  }
  if (graph[values.back()].type == type) return;
  graph.outputs[*graph.lengths->states[state].output].value = copy(graph, values.back(), type);
}

void require_fit(const std::vector<VariantGraph>& variants, size_t state) {
  for (const auto& [dims, graph] : variants) {
    const Lengths::State& ports = graph.lengths->states[state];
    if (!ports.output) continue;
    const Lengths::TrueShape& next = graph.lengths->outputs[*ports.output];
    for (size_t axis = 0; axis < next.size(); ++axis) {
      const auto takes_it = [&](const VariantGraph& other) {
        const Range taken = other.graph.lengths->inputs[other.graph.lengths->states[state].input][axis].result().range;
        const Range given = next[axis].result().range;
        return taken.min < taken.max || (given.min == taken.min && given.max == taken.max);
      };
      if (std::ranges::any_of(variants, takes_it)) continue;
      const std::vector<ValueId> values = values_of(graph, state);
      throw InputError(
          "the state {} is {}, but its next value {} is {}\nbound the axis that grows, as in --dim 'past<=1024'",
          quote(graph.inputs[ports.input].name), format_shape(graph[values[0]].shape),
          quote(graph.outputs[*ports.output].name), format_shape(graph[values[1]].shape));
    }
  }
}

}  // namespace

void lay_out_states(std::vector<VariantGraph>& variants, std::optional<DType> storage) {
  if (variants.empty() || !variants[0].graph.lengths) return;
  std::vector<Lengths> lengths;
  std::vector<Uses> uses;
  for (const auto& [dims, graph] : variants) {
    lengths.push_back(*graph.lengths);
    uses.emplace_back(graph);
  }
  std::vector<size_t> caches;
  for (size_t state = 0; state < lengths[0].states.size(); ++state) {
    require_fit(variants, state);
    Shape capacity;
    bool narrows = storage && is_half(*storage);
    for (size_t index = 0; index < variants.size(); ++index) {
      const Graph& graph = variants[index].graph;
      for (const ValueId value : values_of(graph, state)) {
        capacity.resize(graph[value].rank());
        std::ranges::transform(capacity, graph[value].shape, capacity.begin(), std::ranges::max);
        narrows = narrows && compute_type(graph[value].type) == DType::F32;
      }
      narrows = narrows && is_cache(graph, uses[index], values_of(graph, state));
    }
    for (Lengths& each : lengths) each.states[state].capacity = capacity;
    if (narrows) caches.push_back(state);
  }
  for (size_t index = 0; index < variants.size(); ++index) {
    for (const size_t state : caches) narrow(variants[index].graph, state, *storage);
    variants[index].graph.lengths = std::make_shared<const Lengths>(std::move(lengths[index]));
  }
}

}  // namespace smelt
