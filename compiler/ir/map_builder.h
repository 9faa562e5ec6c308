#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/scalar.h"

namespace smelt {

/// Builds one Map node:
///
///   MapBuilder map(graph, shape);
///   const ValueId sum = map.add(map.read(a) + map.read(b), type);
class MapBuilder : public ExprBuilder {
 public:
  MapBuilder(Graph& graph, Shape shape) : ExprBuilder(std::move(shape)), graph_(graph) {}

  /// The element of a value at `index`, which is clamped into range. A constant of one element becomes a literal,
  /// unless it is trained. Until the node is made, a Load names its input by ValueId.
  Scalar read(ValueId value, const Index& index);
  /// The element of a value that broadcasts, as in NumPy, to the position in hand. Throws InputError if it does not.
  Scalar read(ValueId value);

  /// The element at `index`, or `fill` where that is out of range.
  Scalar read_or(ValueId value, const Index& index, double fill);

  /// The position in hand as an index into `shape`, which has as many elements as the domain.
  Index reshaped_coords(const Shape& shape) { return unflatten(flatten(coords(), row_major_strides(domain())), shape); }

  /// What another Map node of the graph gives at `index`, computed in place.
  Scalar inline_map(const Node& map, const Index& index);

  /// Appends the node, which stores `result` as `type`, converted if need be. Returns its output.
  ValueId add(Scalar result, DType type);
  /// The node that stores `result` in an existing value; it is not appended.
  Node make_node(Scalar result, ValueId output);

 private:
  Graph& graph_;
};

// The common Maps. Each appends one node, and throws InputError for arguments that do not fit.

using ElementFunction = std::function<Scalar(const std::vector<Scalar>& elements)>;

/// `function` of the inputs, broadcast against each other. The type defaults to the first input's.
ValueId elementwise(Graph& graph, const std::vector<ValueId>& inputs, const ElementFunction& function,
                    std::optional<DType> type = {});

/// Stores a value as `type`. Between float types, fusion may skip the rounding; cast() in an expression never does.
ValueId copy(Graph& graph, ValueId value, DType type);
ValueId reshape(Graph& graph, ValueId value, const Shape& shape);
/// Axis i of the result is axis `order[i]` of the value.
ValueId transpose(Graph& graph, ValueId value, const Dims& order);
ValueId broadcast(Graph& graph, ValueId value, const Shape& shape);

/// `result[i] = value[starts + i * steps]`, and `fill` where that is out of range. This is Slice and constant Pad in
/// one. Empty `steps` are all 1.
ValueId crop(Graph& graph, ValueId value, const Shape& shape, const Dims& starts, const Dims& steps = {},
             double fill = 0);

}  // namespace smelt
