#include "compiler/import/control/branch.h"

#include <algorithm>

#include "compiler/import/bounded/propagate.h"

namespace smelt::importer {
namespace {

ValueId either_tensor(NodeContext& node, Scalar gate, ValueId first, ValueId second,
                      std::optional<Scalar> second_gate) {
  if (first == second) return first;
  Tracker& tracker = node.lengths;
  const std::vector<TensorType> types = node.graph.types_of({first, second});
  require(types[0].type == types[1].type && types[0].shape.size() == types[1].shape.size(),
          "a result is either {} {} or {} {}, and its type and rank must not depend on the data",
          name_of(types[0].type), format_shape(types[0].shape), name_of(types[1].type), format_shape(types[1].shape));
  Index shape = tracker.shape_of(first);
  const Index other = tracker.shape_of(second);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t most = std::max(types[0].shape[axis], types[1].shape[axis]);
    shape[axis] = tracker.space.settle(select(gate, shape[axis], other[axis]), most);
  }
  BoundedMap map(node, shape);
  Scalar otherwise = map.read(second, map.coords());
  if (second_gate) otherwise = select(map.of(*second_gate), otherwise, 0);
  return map.add(select(map.of(gate), map.read(first, map.coords()), otherwise), types[0].type);
}

}  // namespace

Branch::Branch(NodeContext& node, Scalar condition) : node_(node) {
  Tracker& tracker = node.lengths;
  tracker.catch_up();
  gate_ = tracker.stored(cast(condition, DType::I64), {0, 1}) > 0;
  findings_ = tracker.space.findings;
  memory_ = tracker.memory;
  tracker.space.findings.is_active = gate_;
}

Branch::~Branch() {
  node_.lengths.space.findings = std::move(findings_);
  node_.lengths.memory = std::move(memory_);
}

std::vector<Operand> Branch::run(std::string_view subgraph, const std::vector<Operand>& inputs) {
  Graph& graph = node_.graph;
  node_.lengths.catch_up();
  const size_t first = graph.nodes.size();
  std::vector<Operand> outputs = node_.run_subgraph(subgraph, inputs);
  node_.lengths.catch_up();
  for (size_t index = first; index < graph.nodes.size(); ++index) {
    Node& inner = graph.nodes[index];
    if (!inner.is<Map>() || !inner.as<Map>()->expr.contains(Op::CheckIndex) || node_.is_known(inner.output())) continue;
    spare_faults(graph, inner, [&](MapBuilder& map) { return node_.lengths.in(map, gate_); });
  }
  return outputs;
}

Scalar condition_of(NodeContext& node, ValueId condition) {
  require(node.graph[condition].size() == 1, "its condition must be one value");
  return node.lengths.space.folded(cast(node.lengths.elements(condition, "condition")[0], DType::Bool));
}

Operand either(NodeContext& node, Scalar gate, const Operand& first, const Operand& second,
               std::optional<Scalar> second_gate) {
  if (!first.sequence || !second.sequence)
    return {either_tensor(node, gate, tensor_of(first), tensor_of(second), second_gate)};
  require(first.sequence->size() == second.sequence->size(), "the length of a sequence must not depend on the data");
  std::vector<ValueId> values;
  for (const ValueId value : *first.sequence)
    values.push_back(either_tensor(node, gate, value, (*second.sequence)[values.size()], second_gate));
  return {.sequence = std::move(values)};
}

ValueId tensor_of(const Operand& operand) {
  require(operand.value != kNoValue, "its subgraph gives something else where a tensor is needed");
  return operand.value;
}

ValueId set_outputs(NodeContext& node, const std::vector<Operand>& outputs) {
  require(std::ssize(outputs) >= node.output_count(), "its subgraph gives {} outputs, not {}", outputs.size(),
          node.output_count());
  for (int index = 0; index < node.output_count(); ++index) node.set_output(index, outputs[index]);
  return kNoValue;
}

ValueId import_if(NodeContext& node) {
  node.ignore({"then_branch", "else_branch"});
  const Scalar condition = condition_of(node, node.input(0));
  if (const std::optional<int64_t> holds = LengthSpace::number(condition))
    return set_outputs(node, node.run_subgraph(*holds != 0 ? "then_branch" : "else_branch", {}));

  const auto import = [&](std::string_view name, Scalar is_taken) {
    Branch branch(node, is_taken);
    return std::pair(branch.gate(), branch.run(name, {}));
  };
  auto [gate, results] = import("then_branch", condition);
  const auto [other_gate, others] = import("else_branch", !condition);
  require(results.size() == others.size(), "its branches give {} and {} outputs", results.size(), others.size());
  for (size_t at = 0; at < results.size(); ++at) results[at] = either(node, gate, results[at], others[at], other_gate);
  return set_outputs(node, results);
}

}  // namespace smelt::importer
