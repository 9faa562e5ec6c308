// Sequences, which are taken apart and never reach the IR. Control flow itself is in ../control.

#include <algorithm>

#include "compiler/import/control/loops.h"
#include "compiler/import/helpers.h"
#include "compiler/import/limits.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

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
    {"If", import_if, "On the data, its branches must give the same types and ranks."},
    {"Loop", import_loop, "Unrolled. On the data, up to a bound."},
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
