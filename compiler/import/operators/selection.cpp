// The operators whose result is as long as the data says. They count what they select with a prefix sum.

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "compiler/import/bounded/propagate.h"
#include "compiler/import/bounded/rules.h"
#include "compiler/import/helpers.h"

namespace smelt::importer {
namespace {

using Element = std::function<Scalar(MapBuilder&)>;

/// A Map whose true shape is the caller's business.
ValueId compute(Graph& graph, const Shape& shape, DType type, const Element& element) {
  MapBuilder map(graph, shape);
  return map.add(element(map), type);
}

/// Takes the nodes so far as they are, and makes a count among their results a length.
Scalar length_from(NodeContext& node, ValueId counts, int64_t most) {
  node.lengths.accept();
  return node.lengths.space.settle(node.lengths.measure(counts, node.graph[counts].size() - 1, Range{0, most}));
}

/// Selects among the elements of a shape, which has some.
Selected select_where(NodeContext& node, const Shape& shape, const Element& is_selected) {
  Graph& graph = node.graph;
  const int64_t size = element_count(shape);
  require(size <= INT32_MAX, "it selects among {} elements, and the limit is 2^31 - 1", size);
  const ValueId flags = reshaped(graph, compute(graph, shape, DType::I32, is_selected), {size});
  const ValueId ranks = graph.add(Scan{Combiner::Sum, 0}, {flags});
  const Scalar count = length_from(node, ranks, size);

  // A binary search for the first element whose rank is past the position.
  BoundedMap map(node, {count});
  Scalar place = map.integer(0);
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(size)); step > 0; step /= 2)
    place = select(cast(map.read(ranks, {place + (step - 1)}), DType::I64) <= map.coord(0), place + step, place);
  return {ranks, map.add(minimum(place, size - 1), DType::I64), count};
}

/// Exporters ask for the positions in one mask many times, also through an Expand that does nothing.
ValueId original_of(NodeContext& node, ValueId value) {
  const Node* producer = node.producer(value);
  if (producer == nullptr || !producer->is<Map>() || producer->inputs.size() != 1) return value;
  const ValueId source = producer->inputs[0];
  if (node.graph.types_of({source}) != node.graph.types_of({value})) return value;
  MapBuilder map(node.graph, node.graph[value].shape);
  const bool is_copy =
      map.inline_map(*producer, map.coords()).id == map.read(source).id &&
      std::ranges::equal(node.lengths.shape_of(source), node.lengths.shape_of(value), {}, &Scalar::id, &Scalar::id);
  return is_copy ? original_of(node, source) : value;
}

Selected select_non_zero(NodeContext& node, ValueId mask) {
  Tracker& tracker = node.lengths;
  if (node.graph[mask].size() == 0) return {mask, integer_constant(node.graph, {0}, {}), tracker.space.integer(0)};
  mask = original_of(node, mask);
  if (const auto found = tracker.memory.selected.find(mask); found != tracker.memory.selected.end())
    return found->second;
  const Index shape = tracker.shape_of(mask);
  return tracker.memory.selected[mask] = select_where(node, Shape(node.graph[mask].shape), [&](MapBuilder& map) {
           return tracker.is_within(map, shape) && cast(map.read(mask), DType::Bool);
         });
}

/// The row-major positions of a constant's elements that are not zero.
ValueId constant_places(NodeContext& node, ValueId mask) {
  const Tensor tensor = node.fold(mask, "input");
  int64_t count = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) count += tensor.real(i) != 0 ? 1 : 0;
  Tensor places = node.make_table(DType::I64, {count});
  for (int64_t i = 0, found = 0; i < tensor.size(); ++i) {
    if (tensor.real(i) != 0) places.set_integer(found++, i);
  }
  return node.graph.add_constant(places);
}

ValueId places_in(NodeContext& node, ValueId mask) {
  const bool is_fixed = node.is_known(mask) && !node.lengths.is_bounded(mask);
  return is_fixed ? constant_places(node, mask) : select_non_zero(node, mask).places;
}

/// The element of a list that `which` names.
Scalar one_of(const Index& list, Scalar which) {
  Scalar chosen = list.back();
  for (auto at = std::ssize(list) - 2; at >= 0; --at) chosen = select(which <= at, list[at], chosen);
  return chosen;
}

ValueId import_non_zero(NodeContext& node) {
  const ValueId places = places_in(node, node.input(0));
  const Shape shape = node.shape(0);
  BoundedMap map(node, {node.lengths.space.integer(node.rank(0)), node.lengths.length(places, 0)});
  if (element_count(map.domain()) == 0) return map.add(map.integer(0), DType::I64);
  const Scalar place = clamp(map.read(places, {map.coord(1)}), 0, element_count(shape) - 1);
  const ValueId positions = map.add(one_of(map.unflatten(place, shape), map.coord(0)), DType::I64);
  node.lengths.memory.masks[positions] = node.input(0);
  return positions;
}

/// The node's first input along its axis, or all of it in a row where it has none.
struct Along {
  explicit Along(NodeContext& node) : data(node.input(0)), shape(node.lengths.shape_of(data)) {
    if (node.has("axis")) {
      axis = node.axis("axis", 0, node.rank(0));
      return;
    }
    BoundedMap map(node, {node.lengths.space.product(shape)});
    for (Scalar& length : shape) length = map.of(length);
    data = map.add(map.read(data, unflatten_true(map.coord(0), shape)), node.type(0));
    shape = node.lengths.shape_of(data);
  }

  /// Its slices at `places`, which has the true length `count`.
  ValueId taken_at(NodeContext& node, ValueId places, Scalar count) const {
    Index taken = shape;
    taken[axis] = count;
    BoundedMap map(node, taken);
    Index index = map.coords();
    index[axis] = map.read(places, {index[axis]});
    return map.add(map.read(data, index), node.type(0));
  }

  ValueId data;
  Index shape;
  int64_t axis = 0;
};

ValueId import_compress(NodeContext& node) {
  require(node.rank(1) == 1, "the condition must have one axis");
  Tracker& tracker = node.lengths;
  const Along along(node);
  const Scalar length = along.shape[along.axis];
  const Index flags = tracker.shape_of(node.input(1));
  ValueId condition = node.input(1);
  if (LengthSpace::number(flags[0] <= length) != 1) {
    // What lies past the data is ignored.
    BoundedMap map(node, flags);
    condition = map.add(map.read(condition) && map.coord(0) < map.of(length), DType::Bool);
  }
  const ValueId places = places_in(node, condition);
  return along.taken_at(node, places, tracker.length(places, 0));
}

/// The positions of the first `length` keys in ascending order, and then the others.
ValueId ascending_order(NodeContext& node, int64_t extent, Scalar length, DType type, const Element& key) {
  const ValueId keys = compute(node.graph, {extent}, type, [&](MapBuilder& map) {
    return select(map.coord(0) < node.lengths.in(map, length), cast(key(map), compute_type(type)),
                  sorts_last(type, false));
  });
  return node.graph.add_node(TopK{0, extent, false}, {keys})[1];
}

/// Sorts the slices, by a stable sort for each of their elements, and selects those that differ from the one before.
ValueId import_unique(NodeContext& node) {
  constexpr int64_t kLargestSlice = 64;
  Graph& graph = node.graph;
  Tracker& tracker = node.lengths;
  const bool is_sorted = node.flag("sorted", true);
  const Along along(node);
  for (const int64_t axis : tracker.bounded_axes(along.data))
    require(axis == along.axis, "its slices must have a fixed shape");
  Shape slice = graph[along.data].shape;
  const int64_t extent = std::exchange(slice[along.axis], 1);
  const int64_t width = element_count(slice);
  require(width > 0 && width <= kLargestSlice, "its slices have {} elements, and may have 1 to {}", width,
          kLargestSlice);
  if (extent == 0) {
    for (const int output : {1, 2, 3}) node.set_output(output, integer_constant(graph, {0}, {}));
    return along.data;
  }
  const Scalar length = along.shape[along.axis];
  const auto element = [&](MapBuilder& map, Scalar row, Scalar column) {
    Index index = map.unflatten(column, slice);
    index[along.axis] = row;
    return map.read(along.data, index);
  };
  const auto gathered = [&](ValueId list, ValueId places) {
    return compute(graph, Shape(graph[places].shape), DType::I64,
                   [&](MapBuilder& map) { return map.read(list, {map.read(places)}); });
  };
  const auto order_of = [&](ValueId list, Scalar count) {
    return ascending_order(node, graph[list].shape[0], count, DType::I64,
                           [&](MapBuilder& map) { return map.read(list); });
  };

  ValueId order = compute(graph, {extent}, DType::I64, [](MapBuilder& map) { return map.coord(0); });
  for (int64_t column = width - 1; column >= 0; --column) {
    const auto key = [&](MapBuilder& map) { return element(map, map.read(order), map.integer(column)); };
    order = gathered(
        order, ascending_order(node, extent, length, node.type(0) == DType::Bool ? DType::U8 : node.type(0), key));
  }
  const ValueId changes = compute(graph, {extent, width}, DType::I32, [&](MapBuilder& map) {
    const auto at = [&](Scalar row) { return element(map, map.read(order, {row}), map.coord(1)); };
    return equal(map.coord(0), 0) || !equal(at(map.coord(0)), at(map.coord(0) - 1));
  });
  const ValueId differs = graph.add(Reduce{Combiner::Max, {1}}, {changes});
  const auto [ranks, starts, count] = select_where(node, {extent, 1}, [&](MapBuilder& map) {
    return map.coord(0) < tracker.in(map, length) && map.read(differs) > 0;
  });

  ValueId firsts = gathered(order, starts);
  ValueId sizes =
      compute(graph, Shape(graph[starts].shape), DType::I64, [&, starts = starts, count = count](MapBuilder& map) {
        const Scalar next = map.coord(0) + 1;
        return select(next < tracker.in(map, count), map.read(starts, {next}), tracker.in(map, length)) -
               map.read(starts);
      });
  const ValueId sorted_groups = elementwise(graph, {ranks}, [](const auto& e) { return e[0] - 1; }, DType::I64);
  ValueId groups = gathered(sorted_groups, order_of(order, length));
  if (!is_sorted) {
    const ValueId by_appearance = order_of(firsts, count);
    firsts = gathered(firsts, by_appearance);
    sizes = gathered(sizes, by_appearance);
    groups = gathered(order_of(by_appearance, count), groups);
  }
  tracker.accept();
  node.set_output(1, tracker.declare(firsts, {count}));
  node.set_output(2, tracker.declare(groups, {length}));
  node.set_output(3, tracker.declare(sizes, {count}));
  return along.taken_at(node, firsts, count);
}

/// A *line* is the boxes of one image, with their scores for one class.
class Suppression {
 public:
  explicit Suppression(NodeContext& node) : node_(node), graph_(node.graph), tracker_(node.lengths) {
    require(node.rank(0) == 3 && node.rank(1) == 3 && node.shape(0)[2] == 4 && !tracker_.is_bounded(node.input(0), 2),
            "it takes boxes of the shape BxNx4 and scores of the shape BxCxN");
    const Index boxes = tracker_.shape_of(node.input(0));
    shape_ = tracker_.shape_of(node.input(1));
    shape_[0] = tracker_.space.unify(shape_[0], boxes[0]);
    shape_[2] = tracker_.space.unify(shape_[2], boxes[1]);
    bounds_ = node.shape(1);
    bounds_[2] = std::min(bounds_[2], node.shape(0)[1]);
    lines_ = bounds_[0] * bounds_[1];
  }

  ValueId run() {
    const bool has_centres = node_.flag("center_point_box");
    int64_t most = has_number(kMost) ? std::min(bounds_[2], node_.rows_needed()) : 0;
    if (most > 0 && node_.is_known(node_.input(kMost)))
      most = std::clamp<int64_t>(node_.constant_scalar(kMost, "limit").integer(0), 0, most);
    if (most == 0 || lines_ == 0) return graph_.add_constant(Tensor(DType::I64, {0, 3}));

    const ValueId keys = compute(graph_, {lines_, bounds_[2]}, DType::F32, [&](MapBuilder& map) {
      return select(is_candidate(map) && equal(score(map), score(map)), score(map), -HUGE_VAL);
    });
    const ValueId order = graph_.add_node(TopK{1, bounds_[2], true}, {keys})[1];
    const ValueId threshold = compute(graph_, {1}, DType::F32, [&](MapBuilder& map) {
      return has_number(kOverlap) ? read_scalar(map, node_, kOverlap) : map.real(0);
    });
    const ValueId kept =
        graph_.add(Suppress{most}, {sorted_corners(order, has_centres), count_candidates(), threshold});
    return list(order, kept);
  }

 private:
  enum Input : uint8_t { kBoxes, kScores, kMost, kOverlap, kLeastScore };

  bool has_number(int input) const { return node_.has_input(input) && graph_[node_.input(input)].size() > 0; }

  /// The image, the class and the box of a position in [lines, boxes].
  Index place(MapBuilder& map, Scalar box) const {
    return {map.quotient(map.coord(0), bounds_[1]), map.remainder(map.coord(0), bounds_[1]), box};
  }
  Scalar score(MapBuilder& map) const { return map.read(node_.input(kScores), place(map, map.coord(1))); }
  Scalar exists(MapBuilder& map, const Index& at) const {
    Scalar does = map.integer(1, DType::Bool);
    for (size_t axis = 0; axis < at.size(); ++axis) does = does && at[axis] < tracker_.in(map, shape_[axis]);
    return does;
  }
  Scalar is_candidate(MapBuilder& map) const {
    const Scalar does = exists(map, place(map, map.coord(1)));
    return has_number(kLeastScore) ? does && score(map) > read_scalar(map, node_, kLeastScore) : does;
  }

  ValueId count_candidates() const {
    if (has_number(kLeastScore)) {
      const ValueId flags =
          compute(graph_, {lines_, bounds_[2]}, DType::I32, [&](MapBuilder& map) { return is_candidate(map); });
      return reshape(graph_, sum_over(graph_, flags, {1}), {lines_});
    }
    return compute(graph_, {lines_}, DType::I32, [&](MapBuilder& map) {
      return select(exists(map, place(map, map.integer(0))), tracker_.in(map, shape_[2]), 0);
    });
  }

  ValueId sorted_corners(ValueId order, bool has_centres) const {
    return compute(graph_, {lines_, bounds_[2], 4}, DType::F32, [&](MapBuilder& map) {
      const Index at = place(map, map.read(order, {map.coord(0), map.coord(1)}));
      const Scalar axis = map.remainder(map.coord(2), 2);
      const Scalar first = map.read(node_.input(kBoxes), {at[0], at[2], axis});
      const Scalar second = map.read(node_.input(kBoxes), {at[0], at[2], axis + 2});
      return has_centres ? select(map.coord(2) < 2, first - second / 2, first + second / 2)
                         : select(map.coord(2) < 2, minimum(first, second), maximum(first, second));
    });
  }

  /// A row for each kept box: its image, its class and its number.
  ValueId list(ValueId order, ValueId kept) {
    const Shape shape = graph_[kept].shape;
    const auto is_kept = [&](MapBuilder& map) {
      return map.read(kept) >= 0 && map.coord(1) < read_scalar(map, node_, kMost);
    };
    // A single line has no gaps to close.
    const Selected selected =
        lines_ > 1 ? select_where(node_, shape, is_kept)
                   : Selected{kNoValue, kNoValue,
                              length_from(node_, sum_over(graph_, compute(graph_, shape, DType::I32, is_kept), {1}),
                                          shape[1])};
    BoundedMap map(node_, {selected.count, tracker_.space.integer(3)});
    const Scalar flat = lines_ > 1 ? map.read(selected.places, {map.coord(0)}) : map.coord(0);
    const Index at = map.unflatten(clamp(flat, 0, element_count(shape) - 1), shape);
    const Scalar box = map.read(order, {at[0], cast(map.read(kept, at), DType::I64)});
    return map.add(one_of({map.quotient(at[0], bounds_[1]), map.remainder(at[0], bounds_[1]), box}, map.coord(1)),
                   DType::I64);
  }

  NodeContext& node_;
  Graph& graph_;
  Tracker& tracker_;
  Index shape_;  ///< The true one of the scores.
  Shape bounds_;
  int64_t lines_;
};

ValueId import_non_max_suppression(NodeContext& node) { return Suppression(node).run(); }

constexpr Operator kOperators[] = {
    {"Compress", import_compress},
    {"NonMaxSuppression", import_non_max_suppression},
    {"NonZero", import_non_zero},
    {"Unique", import_unique, "Along an axis, a slice has at most 64 elements."},
};

}  // namespace

std::optional<ValueId> assign_through_mask(NodeContext& node) {
  Tracker& tracker = node.lengths;
  const Node* turn = node.producer(node.input(1));
  if (turn == nullptr || !turn->is<Map>() || turn->inputs.size() != 1 || node.rank(1) != 2 || node.has("reduction") ||
      tracker.is_bounded(node.input(0))) {
    return std::nullopt;
  }
  const auto found = tracker.memory.masks.find(turn->inputs[0]);
  if (found == tracker.memory.masks.end() || tracker.is_bounded(found->second)) return std::nullopt;
  const ValueId mask = found->second;
  const Shape masked = node.graph[mask].shape;
  const auto axes = std::ssize(masked);
  const auto selected = tracker.memory.selected.find(original_of(node, mask));
  MapBuilder probe(node.graph, node.shape(1));
  if (selected == tracker.memory.selected.end() || axes > node.rank(0) || part(node.shape(0), 0, axes) != masked ||
      node.shape(1) != Shape{element_count(masked), axes} ||
      probe.inline_map(*turn, probe.coords()).id != probe.read(found->first, {probe.coord(1), probe.coord(0)}).id ||
      node.shape(2) != joined({{node.shape(1)[0]}, tail(node.shape(0), axes)}) ||
      tracker.bounded_axes(node.input(2)) != Dims{0} ||
      tracker.length(node.input(2), 0).id != selected->second.count.id ||
      tracker.length(node.input(1), 0).id != selected->second.count.id) {
    return std::nullopt;
  }
  BoundedMap map(node, tracker.shape_of(node.input(0)));
  const Index place = part(map.coords(), 0, axes);
  Index update = tail(map.coords(), axes);
  const Scalar rank = map.read(selected->second.ranks, {map.flatten(place, row_major_strides(masked))});
  update.insert(update.begin(), cast(rank, DType::I64) - 1);
  const Scalar is_set = cast(map.read(mask, place), DType::Bool);
  // One number that was expanded does not depend on the rank, which then is never computed.
  const Node* source = node.producer(node.input(2));
  const bool is_expanded = source != nullptr && source->is<Map>() && !source->as<Map>()->expr.contains(Op::Coord);
  const Scalar fresh = is_expanded ? map.inline_map(*source, update) : map.read(node.input(2), update);
  return map.add(select(is_set, fresh, map.read(node.input(0))), node.type(0));
}

Family selection_operators() { return {"Selecting by the data", kOperators}; }

}  // namespace smelt::importer
