// Gathers, scatters and TopK along bounded axes.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/import/bounded/propagate.h"
#include "compiler/import/bounded/rules.h"
#include "compiler/import/helpers.h"
#include "compiler/import/limits.h"

namespace smelt::importer {
namespace {

/// The axes of the data that the indices address: one, or one for each place along their own last axis.
struct Addressed {
  int64_t first = 0;
  int64_t count = 1;
  bool is_tuple = false;
};

Addressed one_axis(NodeContext& node) { return {node.axis("axis", 0, node.rank(0))}; }

Addressed tuples(NodeContext& node, int64_t first) {
  require(node.rank(1) > 0 && first >= 0 && first + node.shape(1).back() <= node.rank(0) &&
              !node.lengths.is_bounded(node.input(1), node.rank(1) - 1),
          "the indices {} do not fit the data {}", format_shape(node.shape(1)), format_shape(node.shape(0)));
  return {first, node.shape(1).back(), true};
}

/// Makes the indices count from the start, and puts one that is past the length past the bound too, so that a run
/// reports it. With `spare`, indices past their own true shape address that position of the first axis.
void check_against_lengths(NodeContext& node, const Addressed& addressed, std::optional<int64_t> spare = {}) {
  const Index data = node.lengths.shape_of(node.input(0));
  const Index shape = node.lengths.shape_of(node.input(1));
  MapBuilder map(node.graph, node.shape(1));
  const Scalar place = addressed.is_tuple ? map.coords().back() : map.integer(0);
  Scalar length = map.integer(0);
  for (int64_t i = addressed.count - 1; i >= 0; --i)
    length = select(place <= i, node.lengths.in(map, data[addressed.first + i]), length);
  Scalar index = cast(map.read(node.input(1)), DType::I64);
  index = select(index < 0, index + length, index);
  index = select(index >= 0 && index < length, index, kMostTensorBytes);
  if (spare) index = select(node.lengths.is_within(map, shape), index, select(place <= 0, map.integer(*spare), 0));
  node.replace_input(1, node.lengths.declare(map.add(index, DType::I64), shape));
}

ValueId gather_by(NodeContext& node, Importer at_bounds, const Addressed& addressed) {
  node.lengths.licence.indexes = true;
  const Dims axes = axis_range(addressed.first, addressed.first + addressed.count);
  if (std::ranges::none_of(axes, [&](int64_t axis) { return node.lengths.is_bounded(node.input(0), axis); }))
    return at_bounds(node);
  if (!addressed.is_tuple && node.graph[node.input(1)].constant) {
    const Dims indices = node.constant_integers(1, "indices");
    int64_t needed = 0;
    for (const int64_t index : indices)
      needed = std::max(needed, index < 0 ? checked_mul(index, -1) : checked_add(index, 1));
    node.lengths.space.require(node.lengths.length(node.input(0), addressed.first) >= needed,
                               fmt::format("at least {} element(s)", needed));
    if (std::ranges::all_of(indices, [](int64_t index) { return index >= 0; })) return at_bounds(node);
  }
  check_against_lengths(node, addressed);
  return at_bounds(node);
}

ValueId import_gather(NodeContext& node, Importer at_bounds) { return gather_by(node, at_bounds, one_axis(node)); }

ValueId import_gather_elements(NodeContext& node, Importer at_bounds) {
  const Addressed addressed = one_axis(node);
  require(node.rank(1) == node.rank(0), "the indices must have the rank of the data");
  const Index data = node.lengths.shape_of(node.input(0));
  const Index shape = node.lengths.shape_of(node.input(1));
  for (int64_t axis = 0; axis < node.rank(0); ++axis) {
    if (axis != addressed.first) node.lengths.space.require(shape[axis] <= data[axis], "indices that fit its data");
  }
  return node.lengths.declare(gather_by(node, at_bounds, addressed), shape);
}

ValueId import_gather_nd(NodeContext& node, Importer at_bounds) {
  return gather_by(node, at_bounds, tuples(node, node.integer("batch_dims", 0)));
}

/// The data gets one more position, which takes the updates that lie past their true shape.
ValueId scatter_by(NodeContext& node, Importer at_bounds, const Addressed& addressed) {
  require(addressed.count > 0, "its indices are empty tuples");
  const Index data = node.lengths.shape_of(node.input(0));
  Index expected = node.lengths.shape_of(node.input(1));
  if (addressed.is_tuple) {
    expected.pop_back();
    expected.insert(expected.end(), data.begin() + addressed.count, data.end());
  }
  require(node.rank(2) == std::ssize(expected) && (addressed.is_tuple || node.rank(1) == node.rank(0)),
          "the updates and indices do not fit the data");
  for (int64_t axis = 0; axis < node.rank(2); ++axis) {
    node.lengths.space.unify(expected[axis], node.lengths.length(node.input(2), axis));
    if (!addressed.is_tuple && axis != addressed.first)
      node.lengths.space.require(expected[axis] <= data[axis], "indices that fit its data");
  }
  const Shape bounds = node.shape(0);
  Shape wider = bounds;
  check_against_lengths(node, addressed, wider[addressed.first]++);
  node.replace_input(0, crop(node.graph, node.input(0), wider, Dims(wider.size())));
  const ValueId result = crop(node.graph, at_bounds(node), bounds, Dims(bounds.size()));
  node.lengths.accept();
  return node.lengths.declare(result, data);
}

ValueId import_scatter_elements(NodeContext& node, Importer at_bounds) {
  return scatter_by(node, at_bounds, one_axis(node));
}

ValueId import_scatter_nd(NodeContext& node, Importer at_bounds) {
  if (const std::optional<ValueId> assigned = assign_through_mask(node)) return *assigned;
  return scatter_by(node, at_bounds, tuples(node, 0));
}

/// Its importer knows the length of the update.
ValueId import_tensor_scatter(NodeContext& node, Importer at_bounds) {
  const int64_t along = node.axis("axis", -2, node.rank(0));
  require(!node.lengths.is_bounded(node.input(0), along), "its cache must have a fixed length");
  Index shape = node.lengths.shape_of(node.input(0));
  for (int64_t axis = 0; axis < std::min(node.rank(0), node.rank(1)); ++axis) {
    if (axis != along) shape[axis] = node.lengths.space.unify(shape[axis], node.lengths.length(node.input(1), axis));
  }
  if (node.has_input(2) && node.rank(2) == 1) node.lengths.space.unify(shape[0], node.lengths.length(node.input(2), 0));
  return node.lengths.declare(at_bounds(node), shape);
}

/// It takes as many as k's bound.
ValueId import_top_k(NodeContext& node, Importer at_bounds) {
  Tracker& tracker = node.lengths;
  if (!node.has_input(1) || !(tracker.is_symbolic(node.input(1)) || tracker.is_measurable(node.input(1))))
    return at_bounds(node);
  require(node.graph[node.input(1)].size() == 1, "its k must be one number, not {}", format_shape(node.shape(1)));
  node.flag("sorted");
  const int64_t axis = node.axis("axis", -1, node.rank(0));
  const bool largest = node.flag("largest", true);
  const Index input = tracker.shape_of(node.input(0));
  const Scalar k = integers_from(node, 1, "k").value()[0];
  tracker.space.require(k >= 0 && k <= input[axis], "a k from 0 to the length of its axis");
  Index shape = input;
  shape[axis] = tracker.space.settle(clamp(k, 0, node.shape(0)[axis]));

  const double fill = sorts_last(node.type(0), largest);
  const int64_t count = LengthSpace::bound(shape[axis]);
  ValueId x = tracker.masked(node.input(0), input, {axis}, fill);
  if (Shape room = node.shape(0); std::exchange(room[axis], count) < count)
    x = crop(node.graph, x, room, Dims(room.size()), {}, fill);
  const std::vector<ValueId> results = node.graph.add_node(TopK{axis, count, largest}, {x});
  tracker.accept();
  node.set_output(1, tracker.declare(results[1], shape));
  return tracker.declare(results[0], shape);
}

constexpr BoundedRule kRules[] = {
    {"Gather", import_gather},
    {"GatherElements", import_gather_elements},
    {"GatherND", import_gather_nd},
    {"Scatter", import_scatter_elements},
    {"ScatterElements", import_scatter_elements},
    {"ScatterND", import_scatter_nd},
    {"TensorScatter", import_tensor_scatter},
    {"TopK", import_top_k, 1, "1"},
};

}  // namespace

std::span<const BoundedRule> bounded_indexing_rules() { return kRules; }

}  // namespace smelt::importer
