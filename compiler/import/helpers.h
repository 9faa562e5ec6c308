#pragma once

#include "compiler/import/node_context.h"

/// Pieces of graph and of expressions that several operator families share.
namespace smelt::importer {

/// The lists one after another.
Dims joined(std::initializer_list<Dims> parts);
/// The entries from `begin` up to `end`.
template <typename T>
std::vector<T> part(const std::vector<T>& list, int64_t begin, int64_t end) {
  return {list.begin() + begin, list.begin() + end};
}
/// The entries from `begin` on.
template <typename T>
std::vector<T> tail(const std::vector<T>& list, int64_t begin) {
  return {list.begin() + begin, list.end()};
}
/// begin, begin + 1, ..., end - 1.
Dims axis_range(int64_t begin, int64_t end);

/// As reshape, transpose and copy, but they add no node where nothing would change.
ValueId reshaped(Graph& graph, ValueId value, const Shape& shape);
ValueId transposed(Graph& graph, ValueId value, const Dims& order);
ValueId stored_as(Graph& graph, ValueId value, DType type);
/// With axes of extent 1 in front.
ValueId with_rank(Graph& graph, ValueId value, int64_t rank);
/// `count` positions along one axis.
ValueId slice_axis(Graph& graph, ValueId value, int64_t axis, int64_t start, int64_t count);
/// Consecutive parts of an axis, whose sizes must add up to its extent.
std::vector<ValueId> split_axis(Graph& graph, ValueId value, int64_t axis, const Dims& sizes);
/// Empty inputs are dropped.
ValueId concatenate(Graph& graph, const std::vector<ValueId>& values, int64_t axis);
/// Joins values of one shape along a new axis.
ValueId stack(Graph& graph, std::vector<ValueId> values, int64_t axis);
/// One position along an axis, without that axis.
ValueId pick(Graph& graph, ValueId value, int64_t axis, int64_t position);
/// As ONNX's Gather.
ValueId gather(Graph& graph, ValueId data, ValueId indices, int64_t axis);

ValueId filled(Graph& graph, DType type, const Shape& shape, double number);
ValueId integer_constant(Graph& graph, const Shape& shape, const std::vector<int64_t>& elements);
/// Refuses a list that does not fill the shape.
ValueId real_constant(Graph& graph, DType type, const Shape& shape, const std::vector<double>& elements);

/// A Sum in the value's compute type, which keeps the reduced axes.
ValueId sum_over(Graph& graph, ValueId value, const Dims& axes);
/// A Sum and then a Map that stores `type`.
ValueId mean_over(Graph& graph, ValueId value, const Dims& axes, DType type);

constexpr int64_t kMostUnrolledTerms = 8;

/// The term at a position of the result, for one index into the terms.
using TermFunction = std::function<Scalar(MapBuilder& map, const Index& position, const Index& term)>;
/// For each position of `shape`, the sum of `function` over all indices of `terms`. A few terms make one Map; more
/// make a Map and a Reduce, so that no expression grows large.
ValueId sum_of_terms(Graph& graph, const Shape& shape, const Dims& terms, DType type, const TermFunction& function);

/// The one element of an input, whatever its rank.
Scalar read_scalar(MapBuilder& map, const NodeContext& node, int index);

/// An index from a tensor into `extent` elements. A negative one counts from the end; any other fault is reported.
Scalar run_time_index(Scalar index, int64_t extent);

/// Refuses constant indices that are out of range, so that the model fails now rather than when it runs.
void check_constant_indices(const Graph& graph, ValueId indices, int64_t extent);

}  // namespace smelt::importer
