#include "compiler/ir/map_builder.h"

#include <algorithm>

#include "compiler/ir/tape.h"
#include "compiler/support/error.h"

namespace smelt {

Scalar MapBuilder::read(ValueId value, const Index& index) {
  const Value& source = graph_[value];
  if (source.constant && source.size() == 1 && !source.trained) {
    pin(*source.constant);
    return is_float(source.type) ? real(source.constant->real(0), source.type)
                                 : integer(source.constant->integer(0), source.type);
  }
  return load(value, source.type, source.shape, index);
}

Scalar MapBuilder::read(ValueId value) {
  const Shape& shape = graph_[value].shape;
  if (broadcast_shapes(domain(), shape) != domain()) {
    throw InputError("the shape {} does not broadcast to {}", format_shape(shape), format_shape(domain()));
  }
  Index index;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    index.push_back(shape[axis] == 1 ? integer(0) : coord(domain().size() - shape.size() + axis));
  }
  return read(value, index);
}

Scalar MapBuilder::read_or(ValueId value, const Index& index, double fill) {
  Scalar inside = integer(1, DType::Bool);
  for (size_t axis = 0; axis < index.size(); ++axis)
    inside = inside && in_range(index[axis], graph_[value].shape[axis]);
  return select(inside, read(value, index), fill);
}

Scalar MapBuilder::inline_map(const Node& map, const Index& index) {
  const auto read_input = [&](int64_t input, const Index& at) { return read(map.inputs[input], at); };
  return splice(map.as<Map>()->expr, index, read_input).back();
}

Node MapBuilder::make_node(Scalar result, ValueId output) {
  SMELT_CHECK(graph_[output].shape == domain());
  Expr expr = finish(cast(result, compute_type(graph_[output].type)));
  std::vector<ValueId> inputs;
  for (Instr& instr : expr.code) {
    if (instr.op != Op::Load) continue;
    const auto value = static_cast<ValueId>(instr.integer);
    instr.integer = std::ranges::find(inputs, value) - inputs.begin();
    if (instr.integer == std::ssize(inputs)) inputs.push_back(value);
  }
  return {Map{std::move(expr)}, std::move(inputs), {output}, graph_.current_origins};
}

ValueId MapBuilder::add(Scalar result, DType type) {
  const ValueId output = graph_.add_value(type, domain());
  graph_.nodes.push_back(make_node(result, output));
  return output;
}

ValueId elementwise(Graph& graph, const std::vector<ValueId>& inputs, const ElementFunction& function,
                    std::optional<DType> type) {
  Shape shape;
  for (const ValueId input : inputs) {
    const std::optional<Shape> common = broadcast_shapes(shape, graph[input].shape);
    if (!common) {
      throw InputError("the shapes {} and {} do not broadcast", format_shape(shape), format_shape(graph[input].shape));
    }
    shape = *common;
  }
  element_count(shape);  // Refuses an overflowing shape.
  MapBuilder map(graph, shape);
  std::vector<Scalar> elements;
  for (const ValueId input : inputs) elements.push_back(map.read(input));
  return map.add(function(elements), type.value_or(graph[inputs.at(0)].type));
}

ValueId copy(Graph& graph, ValueId value, DType type) {
  MapBuilder map(graph, graph[value].shape);
  return map.add(map.read(value), type);
}

ValueId reshape(Graph& graph, ValueId value, const Shape& shape) {
  const Shape from = graph[value].shape;
  if (element_count(shape) != element_count(from)) {
    throw InputError("cannot reshape {} to {}", format_shape(from), format_shape(shape));
  }
  MapBuilder map(graph, shape);
  return map.add(map.read(value, map.reshaped_coords(from)), graph[value].type);
}

ValueId transpose(Graph& graph, ValueId value, const Dims& order) {
  if (!std::ranges::is_permutation(order, identity_order(graph[value].rank()))) {
    throw InputError("{} is no order of the axes of {}", format_dims(order), format_shape(graph[value].shape));
  }
  MapBuilder map(graph, permute(graph[value].shape, order));
  const Index position = map.coords();
  Index index;
  for (const int64_t axis : inverse_order(order)) index.push_back(position[axis]);
  return map.add(map.read(value, index), graph[value].type);
}

ValueId broadcast(Graph& graph, ValueId value, const Shape& shape) {
  element_count(shape);  // Refuses a negative or overflowing shape.
  MapBuilder map(graph, shape);
  return map.add(map.read(value), graph[value].type);
}

ValueId crop(Graph& graph, ValueId value, const Shape& shape, const Dims& starts, const Dims& steps, double fill) {
  const Shape from = graph[value].shape;
  SMELT_CHECK(shape.size() == from.size() && starts.size() == from.size());
  element_count(shape);  // Refuses a negative or overflowing shape.
  MapBuilder map(graph, shape);
  Index index = map.coords();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    index[axis] = index[axis] * (steps.empty() ? 1 : steps[axis]) + starts[axis];
  return map.add(map.read_or(value, index, fill), graph[value].type);
}

}  // namespace smelt
