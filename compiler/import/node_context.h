#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/map_builder.h"
#include "compiler/support/checked.h"

namespace smelt::importer {

class Tracker;
class Walker;
struct OnnxAttribute;
struct OnnxGraph;
struct OnnxNode;
struct Scope;

constexpr ValueId kNoValue = -1;

/// What an ONNX name stands for: a tensor, a sequence of tensors, or nothing (an omitted input).
struct Operand {
  ValueId value = kNoValue;
  std::optional<std::vector<ValueId>> sequence;
  /// It derives from a refused node or input. Its value, if it has one, is a stand-in with the declared shape.
  bool tainted = false;
  /// It is an initialiser of 4-bit integers, here widened to 8. Only the operators that dequantise may read it.
  bool has_four_bits = false;

  bool exists() const { return value != kNoValue || sequence; }
};

/// One ONNX node, as the function that imports its operator sees it. The counts and types of its inputs and
/// attributes already agree with ONNX's schema. An attribute that the function never asks for refuses the node.
/// All members throw InputError for what does not fit; the caller adds the node's name.
class NodeContext {
 public:
  NodeContext(Walker& walker, const Scope& scope, const OnnxNode& node, int64_t version, std::vector<Operand> inputs);

  Graph& graph;
  /// The true shapes behind bounded axes. See bounded/rules.h.
  Tracker& lengths;
  /// The opset that last changed the operator, up to the model's.
  const int64_t version;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int index) const { return index < input_count() && inputs_[index].exists(); }
  ValueId input(int index) const;
  std::vector<ValueId> inputs() const;
  const Operand& operand(int index) const { return inputs_.at(index); }
  const std::vector<ValueId>& sequence(int index) const;
  Shape shape(int index) const { return graph[input(index)].shape; }
  DType type(int index) const { return graph[input(index)].type; }
  int64_t rank(int index) const { return graph[input(index)].rank(); }
  void replace_input(int index, ValueId value);
  /// Refuses any other shape of an input, which `role` names.
  void require_shape(int index, const Shape& expected, std::string_view role) const;

  /// Whether a value depends on constants alone.
  bool is_known(ValueId value);
  /// Whether it depends on small inputs alone. See Constants::setting_behind.
  bool is_setting(ValueId value);
  /// The node that gives a value, or null. Valid until the next is appended.
  const Node* producer(ValueId value);
  /// The contents of a value that must be known when compiling. `role` names it in the refusal.
  Tensor fold(ValueId value, std::string_view role);
  Dims constant_integers(int index, std::string_view role) { return fold(input(index), role).integers(); }
  /// A constant input that has a number for each axis of some tensor.
  Dims shape_input(int index, std::string_view role);
  /// A constant input of exactly one element.
  Tensor constant_scalar(int index, std::string_view role);
  /// A zeroed tensor for the importer to fill, counted against the limit on folded bytes.
  Tensor make_table(DType type, const Shape& shape);

  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  /// An integer attribute that must be 0 or 1.
  bool flag(std::string_view name, bool fallback = false);
  /// An integer attribute as an axis within `rank`; a negative one counts from the end.
  int64_t axis(std::string_view name, std::optional<int64_t> fallback, int64_t rank);
  double real(std::string_view name, double fallback);
  std::string text(std::string_view name);
  /// A text attribute that must be one of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  Dims integers(std::string_view name, Dims fallback = {});
  std::vector<double> reals(std::string_view name);
  std::vector<std::string> texts(std::string_view name);
  /// An attribute that holds one of ONNX's element types.
  DType element_type(std::string_view name, std::optional<DType> fallback = {});
  ValueId tensor(std::string_view name);
  /// The input `index` if there is one, else the attribute that older opsets have in its place, else nothing.
  std::optional<Dims> integers_from(int index, std::string_view name);
  /// Accepts attributes that cannot affect inference.
  void ignore(std::initializer_list<std::string_view> names);

  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool wants_output(int index) const;
  const Operand& output(int index) const { return outputs_.at(index); }
  /// Outputs that the node does not have are dropped.
  void set_output(int index, ValueId value) { set_output(index, Operand{value}); }
  void set_output(int index, Operand operand);

  /// The most rows of its first output that any node reads. See row_demand.h.
  int64_t rows_needed() const;
  /// With --random-inputs, a new input for the node's first output, and else nothing.
  std::optional<ValueId> random_input(DType type, const Index& true_shape);

  const OnnxGraph& subgraph(std::string_view name);
  /// Imports the graph in an attribute once, with these inputs, and gives its outputs.
  std::vector<Operand> run_subgraph(std::string_view name, const std::vector<Operand>& inputs);
  /// Refuses the node unless that many runs of the graph in an attribute stay within the limit on nodes.
  void check_repeats(std::string_view name, int64_t count);
  /// Sets all outputs from the function body that ONNX gives the operator.
  void expand_standard_function();

  /// Checks that all attributes were read and all outputs set, and gives the outputs.
  std::vector<Operand> finish();

 private:
  /// Marks the attribute as read. Null where it is absent, unless it is `required`.
  const OnnxAttribute* find(std::string_view name, bool required = false);

  Walker& walker_;
  const Scope& scope_;
  const OnnxNode& node_;
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  std::vector<bool> read_;
};

/// Refuses the node unless `condition` holds.
template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... arguments) {
  if (!condition) throw InputError(format, std::forward<Args>(arguments)...);
}

/// An axis within `rank`; a negative one counts from the end.
int64_t normalise_axis(int64_t axis, int64_t rank);
/// Likewise for a list, which keeps its order and must not repeat an axis.
Dims normalise_axes(Dims axes, int64_t rank);

}  // namespace smelt::importer
