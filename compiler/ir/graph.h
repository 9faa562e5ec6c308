#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/operations.h"
#include "compiler/ir/tensor.h"

namespace smelt {

/// A position in Graph::values.
using ValueId = int;

/// Where a value's elements lie. The layout pass gives one to every value.
struct Layout {
  Dims strides;         ///< In elements; never negative, and 0 along a broadcast axis.
  ValueId storage = 0;  ///< The value whose buffer holds this one: itself, unless it is a view or part of a Concat.
  int64_t offset = 0;   ///< Of the first element within that buffer, in elements.
};

/// Marks a constant that retraining may change. Its elements belong in the weights, and not in the code.
struct Trained {
  std::string initialiser;  ///< That it is, or is mainly computed from.
  /// Otherwise it only looks like a weight, and a pattern that needs a number, such as a norm's epsilon, may take it.
  bool is_certain = false;
};

/// At the true lengths, no output depends on the elements with `index[axis] % period >= length`. At the bounds there
/// are none.
struct Limit {
  int64_t axis = 0;
  int64_t period = 1;  ///< The axis's extent, or a divisor of it where a reshape has merged axes.
  Expr length;         ///< An I64 whose coordinates are the dimensions' lengths. See lengths.h.
  /// Unless it is -1, the one coordinate is this value instead, which `is_measure`.
  ValueId measure = -1;
};

/// A second place for some elements of a value, at the end of a state, where the step that gives the value stores them
/// too. Both expressions are over the value's shape, and load kLengthsInput as their input 0.
struct Append {
  ValueId target = 0;
  Expr place;  ///< From the target's first element, in elements.
  Expr condition;
};

struct Value {
  DType type = DType::F32;
  Shape shape;
  /// The ONNX tensor that this value equals in shape and contents, if any. Passes keep that true or clear the name.
  std::string name;
  std::optional<Tensor> constant;
  std::optional<Layout> layout;
  std::optional<Trained> trained;
  std::vector<Limit> limits;  ///< Set by the last pass. A step may leave what is past them unwritten.
  std::vector<Append> appends;
  /// It is one I32, not negative, that comes from the data and decides a length or a branch. It is never inlined, so
  /// that limits can refer to it.
  bool is_measure = false;

  int64_t size() const { return element_count(shape); }
  int64_t byte_size() const { return size() * size_of(type); }
  int64_t rank() const { return std::ssize(shape); }
};

/// The ONNX node that something came from.
struct Origin {
  std::string op_type;
  std::string name;

  bool operator==(const Origin&) const = default;
};

struct Node {
  Operation op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Origin> origins;

  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(op);
  }
  /// The operation if it is a T, else null.
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  template <typename T>
  T* as() {
    return std::get_if<T>(&op);
  }

  ValueId output() const { return outputs.front(); }
};

/// An input or output of the model, under its ONNX name.
struct Port {
  std::string name;
  ValueId value = 0;
};

struct Lengths;

/// A static-shape dataflow graph. Each value is an input, a constant or the output of exactly one node, and nodes
/// come after those that they read. An output may be any value, and one value may be several outputs.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::shared_ptr<const Lengths> lengths;  ///< Null without bounded dimensions and state. See lengths.h.

  /// Given to the nodes that are added from now on.
  std::vector<Origin> current_origins;

  /// References to values do not survive adding another.
  const Value& operator[](ValueId id) const { return values[id]; }
  Value& operator[](ValueId id) { return values[id]; }

  ValueId add_value(DType type, Shape shape);
  ValueId add_input(std::string name, DType type, Shape shape);
  ValueId add_constant(Tensor tensor);

  /// Appends any operation but a Map (see MapBuilder), with the results of infer_results. `result_type` stores the
  /// first result in another float type.
  std::vector<ValueId> add_node(Operation op, std::vector<ValueId> operands, std::optional<DType> result_type = {});
  /// As add_node, for an operation with one result.
  ValueId add(Operation op, std::vector<ValueId> operands, std::optional<DType> result_type = {});

  std::vector<TensorType> types_of(const std::vector<ValueId>& ids) const;
};

/// Who writes and who reads each value, as the graph stood when this was made.
class Uses {
 public:
  static constexpr int kNone = -1;

  explicit Uses(const Graph& graph);

  /// A position in Graph::nodes, or kNone for an input or a constant.
  int producer(ValueId value) const { return entries_[value].producer; }
  /// Ascending, and each node once.
  const std::vector<int>& consumers(ValueId value) const { return entries_[value].consumers; }
  bool is_input(ValueId value) const { return entries_[value].is_input; }
  bool is_output(ValueId value) const { return entries_[value].is_output; }
  /// The one node that reads a value which is no output of the graph, else kNone.
  int sole_consumer(ValueId value) const;

 private:
  struct Entry {
    int producer = kNone;
    std::vector<int> consumers;
    bool is_input = false;
    bool is_output = false;
  };
  std::vector<Entry> entries_;
};

/// Drops the nodes and values that no output needs, and renumbers the values. Inputs stay.
Graph prune(Graph graph);

/// Makes `value` a constant, which was computed from the constants `sources` and is trained if any of them is.
void set_constant(Graph& graph, ValueId value, Tensor contents, const std::vector<ValueId>& sources);

/// Appends those of `more` that `origins` lacks.
void merge_origins(std::vector<Origin>& origins, const std::vector<Origin>& more);

}  // namespace smelt
