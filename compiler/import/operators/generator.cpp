#include <algorithm>
#include <cmath>

#include "compiler/import/helpers.h"
#include "compiler/import/limits.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

ValueId import_constant(NodeContext& node) {
  Graph& graph = node.graph;
  if (node.has("value")) return node.tensor("value");
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (node.has("value_int")) return integer_constant(graph, {}, {node.integer("value_int")});
  if (node.has("value_float"))
    return graph.add_constant(Tensor::of_reals(DType::F32, {}, {node.real("value_float", 0)}));
  if (node.has("value_ints")) {
    const Dims elements = node.integers("value_ints");
    return integer_constant(graph, {std::ssize(elements)}, elements);
  }
  require(node.has("value_floats"), "it needs a numeric value");
  const std::vector<double> elements = node.reals("value_floats");
  return graph.add_constant(Tensor::of_reals(DType::F32, {std::ssize(elements)}, elements));
}

ValueId import_constant_of_shape(NodeContext& node) {
  const Shape shape = node.shape_input(0, "shape");
  if (!node.has("value")) return filled(node.graph, DType::F32, shape, 0);
  return broadcast(node.graph, reshaped(node.graph, node.tensor("value"), {}), shape);
}

ValueId import_eye_like(NodeContext& node) {
  require(node.rank(0) == 2, "the input must be a matrix, not {}", format_shape(node.shape(0)));
  MapBuilder map(node.graph, node.shape(0));
  const Index at = map.coords();
  return map.add(equal(at[1] - at[0], node.integer("k", 0)), node.element_type("dtype", node.type(0)));
}

int64_t range_length(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  require(delta.real(0) != 0, "delta is 0");
  if (is_float(start.type())) {
    const double length = std::ceil((limit.real(0) - start.real(0)) / delta.real(0));
    require(length <= kMostTensorBytes, "the range has {} elements", length);
    return static_cast<int64_t>(std::max(length, 0.0));
  }
  const int64_t sign = delta.integer(0) > 0 ? 1 : -1;
  const int64_t distance = checked_mul(checked_add(limit.integer(0), checked_mul(start.integer(0), -1)), sign);
  return std::max<int64_t>(ceil_div(distance, checked_mul(delta.integer(0), sign)), 0);
}

ValueId import_range(NodeContext& node) {
  node.ignore({"stash_type"});  // The 16-bit floats always compute in f32.
  const Tensor start = node.constant_scalar(0, "start");
  const Tensor delta = node.constant_scalar(2, "delta");
  MapBuilder map(node.graph, {range_length(start, node.constant_scalar(1, "limit"), delta)});
  const Scalar step = map.coord(0);
  if (!is_float(start.type())) return map.add(step * delta.integer(0) + start.integer(0), start.type());
  return map.add(cast(step, compute_type(start.type())) * delta.real(0) + start.real(0), start.type());
}

ValueId import_shape(NodeContext& node) {
  const int64_t rank = node.rank(0);
  const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = place(node.integer("start", 0));
  const int64_t end = std::max(place(node.integer("end", rank)), start);
  return integer_constant(node.graph, {end - start}, part(node.shape(0), start, end));
}

ValueId import_size(NodeContext& node) { return integer_constant(node.graph, {}, {element_count(node.shape(0))}); }

constexpr Operator kOperators[] = {
    {"Constant", import_constant, "No strings."},
    {"ConstantOfShape", import_constant_of_shape},
    {"EyeLike", import_eye_like},
    {"Range", import_range},
    {"Shape", import_shape},
    {"Size", import_size},
};

}  // namespace

Family generator_operators() { return {"Constants and generators", kOperators}; }

}  // namespace smelt::importer
