#include <algorithm>

#include "compiler/import/bounded/tracker.h"
#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

ValueId import_gather(NodeContext& node) {
  return gather(node.graph, node.input(0), node.input(1), node.axis("axis", 0, node.rank(0)));
}

/// The axis of GatherElements or ScatterElements, whose indices must lie within the data along the others.
int64_t elements_axis(NodeContext& node) {
  const Shape data = node.shape(0);
  const int64_t axis = node.axis("axis", 0, node.rank(0));
  Shape limit = data;
  if (node.rank(1) == node.rank(0)) limit[axis] = node.shape(1)[axis];
  require(std::ranges::equal(node.shape(1), limit, std::less_equal()), "the indices {} do not fit the data {}",
          format_shape(node.shape(1)), format_shape(data));
  check_constant_indices(node.graph, node.input(1), data[axis]);
  return axis;
}

ValueId import_gather_elements(NodeContext& node) {
  const int64_t axis = elements_axis(node);
  MapBuilder map(node.graph, node.shape(1));
  Index index = map.coords();
  index[axis] = run_time_index(map.read(node.input(1)), node.shape(0)[axis]);
  return map.add(map.read(node.input(0), index), node.type(0));
}

/// The extents of the data that the last axis of GatherND's or ScatterND's indices addresses.
Shape addressed_extents(NodeContext& node, int64_t batch_axes) {
  const Shape data = node.shape(0);
  const Shape indices = node.shape(1);
  require(batch_axes >= 0 && batch_axes < node.rank(1) && indices.back() <= node.rank(0) - batch_axes &&
              part(data, 0, batch_axes) == part(indices, 0, batch_axes),
          "the indices {} do not fit the data {}", format_shape(indices), format_shape(data));
  Shape extents = part(data, batch_axes, batch_axes + indices.back());
  require(element_count(extents) > 0 || element_count(indices) == 0, "it indexes an axis that has no elements");
  return extents;
}

/// The checked index that lies along the last axis of `indices` at `position`.
Index read_tuple(MapBuilder& map, ValueId indices, Index position, const Shape& extents) {
  Index tuple;
  position.emplace_back();
  for (const int64_t extent : extents) {
    position.back() = map.integer(std::ssize(tuple));
    tuple.push_back(run_time_index(map.read(indices, position), extent));
  }
  return tuple;
}

ValueId import_gather_nd(NodeContext& node) {
  const int64_t batch_axes = node.integer("batch_dims", 0);
  const Shape extents = addressed_extents(node, batch_axes);
  const int64_t outer = node.rank(1) - 1;
  MapBuilder map(node.graph,
                 joined({part(node.shape(1), 0, outer), tail(node.shape(0), batch_axes + std::ssize(extents))}));
  Index index = map.coords();
  const Index tuple = read_tuple(map, node.input(1), part(index, 0, outer), extents);
  index.insert(index.erase(index.begin() + batch_axes, index.begin() + outer), tuple.begin(), tuple.end());
  return map.add(map.read(node.input(0), index), node.type(0));
}

/// Scatters the node's third input into its first, seen as `view`, at `indices` of the shape [A, U, B].
ValueId scatter(NodeContext& node, const Shape& view, ValueId indices) {
  Graph& graph = node.graph;
  const std::string_view reduction = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (graph[indices].size() == 0) return node.input(0);
  const Scatter op{reduction == "none", reduction == "mul"   ? Combiner::Product
                                        : reduction == "max" ? Combiner::Max
                                        : reduction == "min" ? Combiner::Min
                                                             : Combiner::Sum};
  const ValueId data = reshaped(graph, node.input(0), view);
  const ValueId updates = reshaped(graph, node.input(2), Shape(graph[indices].shape));
  return reshaped(graph, graph.add(op, {data, indices, updates}), node.shape(0));
}

ValueId import_scatter_elements(NodeContext& node) {
  const int64_t axis = elements_axis(node);
  const Shape data = node.shape(0);
  const Shape updates = node.shape(2);
  require(updates == node.shape(1), "the updates must have the shape of the indices");
  // The axes from `first` to `last` are addressed together. That is all of them, where the updates cover only a corner.
  const bool covers = part(updates, 0, axis) == part(data, 0, axis) && tail(updates, axis + 1) == tail(data, axis + 1);
  const int64_t first = covers ? axis : 0;
  const int64_t end = covers ? axis + 1 : node.rank(0);
  const auto view = [&](const Shape& shape) {
    return Shape{element_count(part(shape, 0, first)), element_count(part(shape, first, end)),
                 element_count(tail(shape, end))};
  };
  MapBuilder map(node.graph, updates);
  Index index = map.coords();
  index[axis] = run_time_index(map.read(node.input(1)), data[axis]);
  const ValueId positions =
      map.add(map.flatten(part(index, first, end), row_major_strides(part(data, first, end))), DType::I64);
  return scatter(node, view(data), reshaped(node.graph, positions, view(updates)));
}

ValueId import_scatter_nd(NodeContext& node) {
  const Shape extents = addressed_extents(node, 0);
  const Shape outer = part(node.shape(1), 0, node.rank(1) - 1);
  const Shape slice = tail(node.shape(0), std::ssize(extents));
  require(node.shape(2) == joined({outer, slice}), "the updates must have the shape {}, not {}",
          format_shape(joined({outer, slice})), format_shape(node.shape(2)));
  MapBuilder map(node.graph, {1, element_count(outer), element_count(slice)});
  const Index tuple = read_tuple(map, node.input(1), map.unflatten(map.coord(1), outer), extents);
  const ValueId rows = map.add(map.flatten(tuple, row_major_strides(extents)), DType::I64);
  return scatter(node, {1, element_count(extents), element_count(slice)}, rows);
}

ValueId import_tensor_scatter(NodeContext& node) {
  const Shape cache = node.shape(0);
  const int64_t axis = node.axis("axis", -2, node.rank(0));
  const bool circular = node.choice("mode", {"linear", "circular"}) == "circular";
  Shape update = cache;
  if (node.rank(1) == node.rank(0)) update[axis] = std::min(node.shape(1)[axis], cache[axis]);
  require(axis > 0 && node.shape(1) == update && (!node.has_input(2) || node.shape(2) == Shape{cache[0]}),
          "the axis, the update or the write indices do not fit the cache {}", format_shape(cache));
  if (update[axis] == 0) return node.input(0);
  MapBuilder map(node.graph, cache);
  Index index = map.coords();
  Scalar count = node.lengths.length_in(map, node.input(1), axis);
  if (node.has_input(2) && circular) {
    index[axis] =
        map.remainder(index[axis] - map.remainder(map.read(node.input(2), {index[0]}), cache[axis]), cache[axis]);
  } else if (node.has_input(2)) {
    const Scalar start = map.read(node.input(2), {index[0]});
    const Scalar checked = map.check_index(select(start <= cache[axis] - count, start, -1), cache[axis] + 1);
    index[axis] = index[axis] - checked;
    count = select(equal(checked, start), count, 0);  // A cache that is full stays as it was.
  }
  const Scalar fresh = map.read(node.input(1), index);
  const Scalar old = map.read(node.input(0));
  return map.add(select(index[axis] >= 0 && index[axis] < count, fresh, old), node.type(0));
}

ValueId import_one_hot(NodeContext& node) {
  const int64_t depth = node.constant_scalar(1, "depth").integer(0);
  require(depth > 0 && node.shape(2) == Shape{2}, "it needs a positive depth and two values");
  const int64_t axis = node.axis("axis", -1, node.rank(0) + 1);
  MapBuilder map(node.graph, joined({part(node.shape(0), 0, axis), {depth}, tail(node.shape(0), axis)}));
  Index index = map.coords();
  index.erase(index.begin() + axis);
  Scalar hot = cast(map.read(node.input(0), index), DType::I64);
  if (node.version >= 11) hot = select(hot < 0, hot + depth, hot);
  return map.add(map.read(node.input(2), {cast(equal(hot, map.coord(axis)), DType::I64)}), node.type(2));
}

ValueId import_reverse_sequence(NodeContext& node) {
  const Shape shape = node.shape(0);
  const int64_t batch = node.axis("batch_axis", 1, node.rank(0));
  const int64_t time = node.axis("time_axis", 0, node.rank(0));
  require(batch != time && node.shape(1) == Shape{shape[batch]}, "the axes or the lengths do not fit the input {}",
          format_shape(shape));
  MapBuilder map(node.graph, shape);
  Index index = map.coords();
  const Scalar length = map.check_index(map.read(node.input(1), {index[batch]}), shape[time] + 1);
  const Scalar mirrored = length - 1 - index[time];
  index[time] = select(index[time] < length, mirrored, index[time]);
  return map.add(map.read(node.input(0), index), node.type(0));
}

ValueId import_trilu(NodeContext& node) {
  require(node.rank(0) >= 2, "the input {} is no matrix", format_shape(node.shape(0)));
  MapBuilder map(node.graph, node.shape(0));
  const Index at = map.coords();
  const Scalar diagonal = at.back() - at.end()[-2];
  const Scalar k = node.has_input(1) ? read_scalar(map, node, 1) : map.integer(0);
  const Scalar kept = node.flag("upper", true) ? diagonal >= k : diagonal <= k;
  return map.add(select(kept, map.read(node.input(0)), 0), node.type(0));
}

constexpr Operator kOperators[] = {
    {"Gather", import_gather},
    {"GatherElements", import_gather_elements},
    {"GatherND", import_gather_nd},
    {"OneHot", import_one_hot, "Constant depth."},
    {"ReverseSequence", import_reverse_sequence},
    {"Scatter", import_scatter_elements},
    {"ScatterElements", import_scatter_elements},
    {"ScatterND", import_scatter_nd},
    {"TensorScatter", import_tensor_scatter},
    {"Trilu", import_trilu},
};

}  // namespace

Family indexing_operators() { return {"Indexing", kOperators}; }

}  // namespace smelt::importer
