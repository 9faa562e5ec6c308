#include "compiler/import/helpers.h"

namespace smelt::importer {

Dims joined(std::initializer_list<Dims> parts) {
  Dims all;
  for (const Dims& each : parts) all.insert(all.end(), each.begin(), each.end());
  return all;
}

Dims axis_range(int64_t begin, int64_t end) { return begin < end ? tail(identity_order(end), begin) : Dims(); }

ValueId reshaped(Graph& graph, ValueId value, const Shape& shape) {
  return graph[value].shape == shape ? value : reshape(graph, value, shape);
}

ValueId transposed(Graph& graph, ValueId value, const Dims& order) {
  return order == identity_order(graph[value].rank()) ? value : transpose(graph, value, order);
}

ValueId stored_as(Graph& graph, ValueId value, DType type) {
  return graph[value].type == type ? value : copy(graph, value, type);
}

ValueId with_rank(Graph& graph, ValueId value, int64_t rank) {
  require(graph[value].rank() <= rank, "the shape {} has more than {} axes", format_shape(graph[value].shape), rank);
  return reshaped(graph, value, joined({Dims(rank - graph[value].rank(), 1), graph[value].shape}));
}

ValueId slice_axis(Graph& graph, ValueId value, int64_t axis, int64_t start, int64_t count) {
  Shape shape = graph[value].shape;
  if (start == 0 && count == shape[axis]) return value;
  Dims starts(shape.size());
  shape[axis] = count;
  starts[axis] = start;
  return crop(graph, value, shape, starts);
}

std::vector<ValueId> split_axis(Graph& graph, ValueId value, int64_t axis, const Dims& sizes) {
  const int64_t extent = graph[value].shape[axis];
  std::vector<ValueId> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > extent - start) break;
    parts.push_back(slice_axis(graph, value, axis, start, size));
    start += size;
  }
  require(parts.size() == sizes.size() && start == extent, "{} elements do not split into {}", extent,
          format_dims(sizes));
  return parts;
}

ValueId concatenate(Graph& graph, const std::vector<ValueId>& values, int64_t axis) {
  std::vector<ValueId> kept;
  for (const ValueId value : values) {
    if (graph[value].size() > 0) kept.push_back(value);
  }
  const TensorType whole = infer_results(Concat{axis}, graph.types_of(values)).front();
  if (kept.empty()) return graph.add_constant(Tensor(whole.type, whole.shape));
  return kept.size() == 1 ? kept.front() : graph.add(Concat{axis}, kept);
}

ValueId stack(Graph& graph, std::vector<ValueId> values, int64_t axis) {
  for (ValueId& value : values) {
    const Shape shape = graph[value].shape;
    require(axis <= std::ssize(shape), "the shape {} has too few axes to be stacked", format_shape(shape));
    value = reshape(graph, value, joined({part(shape, 0, axis), {1}, tail(shape, axis)}));
  }
  return concatenate(graph, values, axis);
}

ValueId pick(Graph& graph, ValueId value, int64_t axis, int64_t position) {
  const Shape shape = graph[value].shape;
  MapBuilder map(graph, joined({part(shape, 0, axis), tail(shape, axis + 1)}));
  Index index = map.coords();
  index.insert(index.begin() + axis, map.integer(position));
  return map.add(map.read(value, index), graph[value].type);
}

ValueId gather(Graph& graph, ValueId data, ValueId indices, int64_t axis) {
  const Shape shape = graph[data].shape;
  check_constant_indices(graph, indices, shape[axis]);
  MapBuilder map(graph, joined({part(shape, 0, axis), graph[indices].shape, tail(shape, axis + 1)}));
  Index index = map.coords();
  const int64_t end = axis + graph[indices].rank();
  const Scalar chosen = run_time_index(map.read(indices, part(index, axis, end)), shape[axis]);
  index.insert(index.erase(index.begin() + axis, index.begin() + end), chosen);
  return map.add(map.read(data, index), graph[data].type);
}

ValueId filled(Graph& graph, DType type, const Shape& shape, double number) {
  MapBuilder map(graph, shape);
  return map.add(map.real(number, type), type);
}

ValueId integer_constant(Graph& graph, const Shape& shape, const std::vector<int64_t>& elements) {
  return graph.add_constant(Tensor::of_integers(DType::I64, shape, elements));
}

ValueId real_constant(Graph& graph, DType type, const Shape& shape, const std::vector<double>& elements) {
  require(std::ssize(elements) == element_count(shape), "{} numbers do not fill the shape {}", elements.size(),
          format_shape(shape));
  return graph.add_constant(Tensor::of_reals(type, shape, elements));
}

ValueId sum_over(Graph& graph, ValueId value, const Dims& axes) {
  return axes.empty() ? value : graph.add(Reduce{Combiner::Sum, axes}, {value}, compute_type(graph[value].type));
}

ValueId mean_over(Graph& graph, ValueId value, const Dims& axes, DType type) {
  const int64_t count = element_count(permute(graph[value].shape, axes));
  return elementwise(graph, {sum_over(graph, value, axes)}, [&](const auto& sum) { return sum[0] / count; }, type);
}

ValueId sum_of_terms(Graph& graph, const Shape& shape, const Dims& terms, DType type, const TermFunction& function) {
  element_count(shape);  // Refuses a negative or overflowing shape.
  const int64_t count = element_count(terms);
  const int64_t rank = std::ssize(shape);
  if (count > kMostUnrolledTerms) {
    MapBuilder map(graph, joined({shape, {count}}));
    const Index at = map.coords();
    const ValueId all = map.add(function(map, part(at, 0, rank), map.unflatten(at[rank], terms)), compute_type(type));
    return reshape(graph, graph.add(Reduce{Combiner::Sum, {rank}}, {all}, type), shape);
  }
  MapBuilder map(graph, shape);
  const Index at = map.coords();
  Scalar sum = map.integer(0, type);
  for (int64_t i = 0; i < count; ++i) sum = sum + function(map, at, map.unflatten(map.integer(i), terms));
  return map.add(sum, type);
}

Scalar read_scalar(MapBuilder& map, const NodeContext& node, int index) {
  require(element_count(node.shape(index)) == 1, "its input {} must be one number, not {}", index,
          format_shape(node.shape(index)));
  return map.read(node.input(index), Index(node.rank(index), map.integer(0)));
}

Scalar run_time_index(Scalar index, int64_t extent) {
  index = cast(index, DType::I64);
  return index.builder->check_index(select(index < 0, index + extent, index), extent);
}

void check_constant_indices(const Graph& graph, ValueId indices, int64_t extent) {
  require(extent > 0 || graph[indices].size() == 0, "it indexes an axis that has no elements");
  if (!graph[indices].constant) return;
  for (const int64_t index : graph[indices].constant->integers()) {
    require(index >= -extent && index < extent, "the index {} is out of range for {} elements", index, extent);
  }
}

}  // namespace smelt::importer
