// Control flow and sequences. None of it reaches the IR: branches are chosen, loops unrolled and sequences taken apart.

#include <algorithm>
#include <limits>

#include "compiler/import/helpers.h"
#include "compiler/import/limits.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

ValueId set_outputs(NodeContext& node, const std::vector<Operand>& outputs) {
  require(std::ssize(outputs) >= node.output_count(), "its subgraph gives {} outputs, not {}", outputs.size(),
          node.output_count());
  for (int index = 0; index < node.output_count(); ++index) node.set_output(index, outputs[index]);
  return kNoValue;
}

ValueId tensor_of(const Operand& operand) {
  require(operand.value != kNoValue, "its subgraph gives something else where a tensor is needed");
  return operand.value;
}

bool holds(NodeContext& node, ValueId condition) {
  require(node.graph[condition].size() == 1, "its condition must be one value");
  return node.fold(condition, "condition").integer(0) != 0;
}

ValueId import_if(NodeContext& node) {
  node.ignore({"then_branch", "else_branch"});
  return set_outputs(node, node.run_subgraph(holds(node, node.input(0)) ? "then_branch" : "else_branch", {}));
}

/// The values that a body hands from one iteration to the next, and those that it emits in each.
struct Iterations {
  std::vector<Operand> carried;
  std::vector<std::vector<ValueId>> emitted;

  void record(const std::vector<Operand>& outputs) {
    require(outputs.size() >= carried.size(), "its body gives too few outputs");
    emitted.resize(outputs.size() - carried.size());
    for (size_t i = 0; i < emitted.size(); ++i) emitted[i].push_back(tensor_of(outputs[carried.size() + i]));
    carried = part(outputs, 0, std::ssize(carried));
  }
};

ValueId import_loop(NodeContext& node) {
  Graph& graph = node.graph;
  node.ignore({"body"});
  require(node.has_input(0) || node.has_input(1), "it has neither a trip count nor a condition, so it never ends");
  const int64_t trips =
      node.has_input(0) ? node.constant_scalar(0, "trip count").integer(0) : std::numeric_limits<int64_t>::max();
  if (!node.has_input(1)) node.check_repeats("body", trips);
  // The condition is carried like the other values.
  Iterations iterations{
      {{node.has_input(1) ? node.input(1) : graph.add_constant(Tensor::of_integers(DType::Bool, {}, {1}))}}};
  for (int index = 2; index < node.input_count(); ++index) iterations.carried.push_back(node.operand(index));
  int64_t trip = 0;
  for (; trip < trips && (!node.has_input(1) || holds(node, tensor_of(iterations.carried[0]))); ++trip) {
    std::vector<Operand> inputs = iterations.carried;
    inputs.insert(inputs.begin(), {integer_constant(graph, {}, {trip})});
    iterations.record(node.run_subgraph("body", inputs));
  }
  std::vector<Operand> outputs = tail(iterations.carried, 1);
  require(trip > 0 || std::ssize(outputs) >= node.output_count(), "it never runs, so its scan outputs have no shape");
  for (const std::vector<ValueId>& values : iterations.emitted) outputs.push_back({stack(graph, values, 0)});
  return set_outputs(node, outputs);
}

/// Scan's axes or directions, for `count` inputs or outputs.
Dims scan_settings(NodeContext& node, std::string_view name, size_t count) {
  Dims settings = node.integers(name, Dims(count));
  require(settings.size() == count, "{} must have {} entries", name, count);
  require(name.ends_with("axes") || std::ranges::all_of(settings, [](int64_t each) { return each == 0 || each == 1; }),
          "{} must be 0 or 1", name);
  return settings;
}

ValueId import_scan(NodeContext& node) {
  Graph& graph = node.graph;
  require(node.version >= 9, "the batched Scan of opset 8 is not supported");
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= node.input_count(), "num_scan_inputs does not fit its inputs");
  const int states = node.input_count() - static_cast<int>(scanned);
  Dims axes = scan_settings(node, "scan_input_axes", scanned);
  const Dims backwards = scan_settings(node, "scan_input_directions", scanned);
  for (int i = 0; i < scanned; ++i) axes[i] = normalise_axis(axes[i], node.rank(states + i));
  const int64_t steps = node.shape(states)[axes[0]];
  for (int i = 0; i < scanned; ++i) {
    require(steps > 0 && node.shape(states + i)[axes[i]] == steps, "the scanned axes must have one positive length");
  }
  node.check_repeats("body", steps);

  Iterations iterations;
  for (int index = 0; index < states; ++index) iterations.carried.push_back(node.operand(index));
  for (int64_t step = 0; step < steps; ++step) {
    std::vector<Operand> inputs = iterations.carried;
    for (int i = 0; i < scanned; ++i) {
      inputs.push_back({pick(graph, node.input(states + i), axes[i], backwards[i] == 1 ? steps - 1 - step : step)});
    }
    iterations.record(node.run_subgraph("body", inputs));
  }
  const Dims output_axes = scan_settings(node, "scan_output_axes", iterations.emitted.size());
  const Dims prepends = scan_settings(node, "scan_output_directions", iterations.emitted.size());
  std::vector<Operand> outputs = iterations.carried;
  for (size_t i = 0; i < iterations.emitted.size(); ++i) {
    std::vector<ValueId>& values = iterations.emitted[i];
    if (prepends[i] == 1) std::ranges::reverse(values);
    outputs.push_back({stack(graph, values, normalise_axis(output_axes[i], graph[values[0]].rank() + 1))});
  }
  return set_outputs(node, outputs);
}

void check_length(int64_t length) {
  require(length <= kLongestSequence, "a sequence of {} tensors is beyond the limit of {}", length, kLongestSequence);
}

ValueId set_sequence(NodeContext& node, std::vector<ValueId> values) {
  check_length(std::ssize(values));
  node.set_output(0, {.sequence = std::move(values)});
  return kNoValue;
}

/// A position in the sequence that is the first input, up to `last`, which is also the default.
int64_t sequence_position(NodeContext& node, int index, int64_t last) {
  const int64_t length = std::ssize(node.sequence(0));
  const int64_t given = node.has_input(index) ? node.constant_scalar(index, "position").integer(0) : last;
  const int64_t position = given < 0 ? given + length : given;
  require(position >= 0 && position <= last, "the position {} is out of range for {} tensors", given, length);
  return position;
}

ValueId import_sequence_at(NodeContext& node) {
  return node.sequence(0)[sequence_position(node, 1, std::ssize(node.sequence(0)) - 1)];
}

ValueId import_sequence_construct(NodeContext& node) { return set_sequence(node, node.inputs()); }

ValueId import_sequence_empty(NodeContext& node) {
  node.element_type("dtype", DType::F32);
  return set_sequence(node, {});
}

ValueId import_sequence_erase(NodeContext& node) {
  std::vector<ValueId> values = node.sequence(0);
  values.erase(values.begin() + sequence_position(node, 1, std::ssize(values) - 1));
  return set_sequence(node, values);
}

ValueId import_sequence_insert(NodeContext& node) {
  std::vector<ValueId> values = node.sequence(0);
  require(values.empty() || node.graph[values[0]].type == node.type(1), "the tensors of a sequence have one type");
  values.insert(values.begin() + sequence_position(node, 2, std::ssize(values)), node.input(1));
  return set_sequence(node, values);
}

ValueId import_sequence_length(NodeContext& node) {
  return integer_constant(node.graph, {}, {std::ssize(node.sequence(0))});
}

ValueId import_concat_from_sequence(NodeContext& node) {
  const std::vector<ValueId>& values = node.sequence(0);
  require(!values.empty(), "the sequence is empty");
  const int64_t rank = node.graph[values[0]].rank();
  if (node.flag("new_axis")) return stack(node.graph, values, node.axis("axis", {}, rank + 1));
  return concatenate(node.graph, values, node.axis("axis", {}, rank));
}

ValueId import_split_to_sequence(NodeContext& node) {
  const int64_t axis = node.axis("axis", 0, node.rank(0));
  const int64_t extent = node.shape(0)[axis];
  const bool keeps_axis = node.flag("keepdims", true) || node.has_input(1);
  Dims sizes = node.has_input(1) ? node.constant_integers(1, "split") : Dims{1};
  if (!node.has_input(1) || node.rank(1) == 0) {
    const int64_t size = sizes[0];
    require(size > 0, "the split must be positive");
    check_length(ceil_div(extent, size));
    sizes.assign(extent / size, size);
    if (extent % size != 0) sizes.push_back(extent % size);
  }
  check_length(std::ssize(sizes));
  std::vector<ValueId> values = split_axis(node.graph, node.input(0), axis, sizes);
  for (ValueId& value : values) value = keeps_axis ? value : pick(node.graph, value, axis, 0);
  return set_sequence(node, values);
}

constexpr std::string_view kConstantPosition = "Constant position.";

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", import_concat_from_sequence},
    {"If", import_if, "Constant condition."},
    {"Loop", import_loop, "Unrolled: constant trip count and conditions."},
    {"Scan", import_scan, "Unrolled. From opset 9."},
    {"SequenceAt", import_sequence_at, kConstantPosition},
    {"SequenceConstruct", import_sequence_construct},
    {"SequenceEmpty", import_sequence_empty},
    {"SequenceErase", import_sequence_erase, kConstantPosition},
    {"SequenceInsert", import_sequence_insert, kConstantPosition},
    {"SequenceLength", import_sequence_length},
    {"SplitToSequence", import_split_to_sequence, "Constant sizes."},
};

}  // namespace

Family control_operators() { return {"Control flow and sequences", kOperators}; }

}  // namespace smelt::importer
