// The operators that make and change shapes, where those are bounded.

#include <algorithm>
#include <numeric>

#include "compiler/import/bounded/rules.h"
#include "compiler/import/helpers.h"
#include "compiler/import/limits.h"

namespace smelt::importer {
namespace {

constexpr auto number = LengthSpace::number;

Index input_shape(NodeContext& node) { return node.lengths.shape_of(node.input(0)); }

Index shape_input(NodeContext& node, int index, std::string_view role) {
  require(node.rank(index) <= 1 && node.graph[node.input(index)].size() <= kMostAxes,
          "its {} must be a list of at most {}, not {}", role, kMostAxes, format_shape(node.shape(index)));
  return integers_from(node, index, role).value();
}

Index in_map(BoundedMap& map, Index lengths) {
  for (Scalar& length : lengths) length = map.of(length);
  return lengths;
}

ValueId import_shape(NodeContext& node, Importer /*at_bounds*/) {
  const int64_t rank = node.rank(0);
  const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = place(node.integer("start", 0));
  const int64_t end = std::max(place(node.integer("end", rank)), start);
  return node.lengths.add_elements(part(input_shape(node), start, end), {end - start}, DType::I64);
}

ValueId import_size(NodeContext& node, Importer /*at_bounds*/) {
  return node.lengths.add_elements({node.lengths.space.product(input_shape(node))}, {}, DType::I64);
}

/// Axes that a reshape keeps together are taken as groups. Where only the outermost axis of a group is bounded, this is
/// the reshape of the bounds. Elsewhere the elements move, by their true positions.
ValueId reshape_to(NodeContext& node, Index to) {
  LengthSpace& space = node.lengths.space;
  const Index from = input_shape(node);
  for (Scalar& length : to) length = space.settle(length);
  space.require(equal(space.product(from), space.product(to)), "a shape with as many elements as its input");
  BoundedMap map(node, to);
  Index index;
  int64_t taken = 0;
  for (int64_t end = 1; end <= std::ssize(from); ++end) {
    const Index group = part(from, std::ssize(index), end);
    int64_t stop = end == std::ssize(from) ? std::ssize(to) : taken;
    while (end < std::ssize(from) && stop <= std::ssize(to) &&
           !space.assume_equal(space.product(group), space.product(part(to, taken, stop)))) {
      ++stop;
    }
    if (stop > std::ssize(to)) continue;
    const Scalar position = flatten_true(map, part(map.coords(), taken, stop), in_map(map, part(to, taken, stop)));
    std::ranges::copy(unflatten_true(position, in_map(map, group)), std::back_inserter(index));
    taken = stop;
  }
  return map.add(map.read(node.input(0), index), node.type(0));
}

/// The length that a reshape leaves open. Common factors cancel first, since any of them may be 0.
Scalar open_length(LengthSpace& space, Index from, const Index& others) {
  Index divisors;
  for (const Scalar length : others) {
    const auto twin = std::ranges::find(from, length.id, &Scalar::id);
    if (twin == from.end()) divisors.push_back(length);
    if (twin != from.end()) from.erase(twin);
  }
  const Scalar divisor = space.product(divisors);
  space.require(divisor > 0, "a shape that decides its open axis");
  return number(divisor) ? space.quotient(space.product(from), *number(divisor)) : space.product(from) / divisor;
}

ValueId import_reshape(NodeContext& node, Importer /*at_bounds*/) {
  LengthSpace& space = node.lengths.space;
  const Index from = input_shape(node);
  Index shape = shape_input(node, 1, "shape");
  const bool copies_zero = !node.flag("allowzero");
  std::optional<size_t> open;
  Index others;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (number(shape[axis]) == -1) {
      require(!open, "the shape has -1 more than once");
      open = axis;
      continue;
    }
    if (copies_zero && number(shape[axis]) == 0) {
      require(axis < from.size(), "the shape copies an axis that {} lacks", format_shape(node.shape(0)));
      shape[axis] = from[axis];
    }
    others.push_back(space.settle(shape[axis]));
  }
  if (open) shape[*open] = open_length(space, from, others);
  return reshape_to(node, shape);
}

ValueId import_flatten(NodeContext& node, Importer /*at_bounds*/) {
  LengthSpace& space = node.lengths.space;
  const Index from = input_shape(node);
  int64_t axis = node.integer("axis", 1);
  if (axis != node.rank(0)) axis = normalise_axis(axis, node.rank(0));
  return reshape_to(node, {space.product(part(from, 0, axis)), space.product(tail(from, axis))});
}

ValueId import_squeeze(NodeContext& node, Importer at_bounds) {
  const Dims axes = normalise_axes(node.integers_from(1, "axes").value_or(Dims()), node.rank(0));
  require(!axes.empty(), "without axes, its rank would depend on a bounded length\nname the axes");
  for (const int64_t axis : axes) require(!node.lengths.is_bounded(node.input(0), axis), "it drops a bounded axis");
  return at_bounds(node);
}

ValueId import_expand(NodeContext& node, Importer /*at_bounds*/) {
  LengthSpace& space = node.lengths.space;
  const Index from = input_shape(node);
  Index shape = shape_input(node, 1, "shape");
  while (shape.size() < from.size()) shape.insert(shape.begin(), space.integer(1));
  const size_t first = shape.size() - from.size();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    Scalar& wanted = shape[first + axis] = space.settle(shape[first + axis]);
    if (number(from[axis]) == 1) continue;
    if (number(from[axis]) && space.is_measured(wanted)) wanted = select(equal(wanted, 1), from[axis], wanted);
    wanted = number(wanted) == 1 ? from[axis] : space.unify(wanted, from[axis]);
  }
  BoundedMap map(node, shape);
  return map.add(map.read(node.input(0), tail(map.coords(), static_cast<int64_t>(first))), node.type(0));
}

ValueId import_constant_of_shape(NodeContext& node, Importer /*at_bounds*/) {
  const ValueId value = node.has("value") ? reshaped(node.graph, node.tensor("value"), {}) : kNoValue;
  BoundedMap map(node, shape_input(node, 0, "shape"));
  return value == kNoValue ? map.add(map.real(0), DType::F32) : map.add(map.read(value), node.graph[value].type);
}

ValueId range_from_data(NodeContext& node) {
  MapBuilder counter(node.graph, {});
  const auto read = [&](int input) {
    const Scalar number = read_scalar(counter, node, input);
    return cast(number, is_float(number.type()) ? DType::F64 : DType::I64);
  };
  const Scalar delta = read(2);
  const Scalar distance = read(1) - read(0);
  const Scalar steps = is_float(delta.type()) ? cast(unary(Op::Ceil, distance / delta), DType::I64)
                                              : (distance + (delta - clamp(delta, -1, 1))) / delta;
  const ValueId count = counter.add(maximum(steps, 0), DType::I64);
  BoundedMap map(node, node.lengths.elements(count, "length"));
  const Scalar start = read_scalar(map, node, 0);
  return map.add(cast(map.coord(0), start.type()) * read_scalar(map, node, 2) + start, node.type(0));
}

ValueId import_range(NodeContext& node, Importer /*at_bounds*/) {
  node.ignore({"stash_type"});
  if (std::ranges::any_of(node.inputs(), [&](ValueId id) { return node.lengths.is_measurable(id); }))
    return range_from_data(node);
  Index ends;
  for (const int input : {0, 1}) {
    require(node.graph[node.input(input)].size() == 1, "its start and limit must each be one number");
    const Scalar end = node.lengths.elements(node.input(input), input == 0 ? "start" : "limit")[0];
    ends.push_back(is_float(end.type()) ? end : cast(end, DType::I64));
  }
  const Tensor delta = node.constant_scalar(2, "delta");
  require(delta.real(0) != 0 && std::abs(delta.real(0)) <= kMostTensorBytes, "delta is 0, or too large");
  const Scalar distance = delta.real(0) > 0 ? ends[1] - ends[0] : ends[0] - ends[1];
  const Scalar count = is_float(delta.type())
                           ? cast(unary(Op::Ceil, cast(distance, DType::F64) / std::abs(delta.real(0))), DType::I64)
                           : -node.lengths.space.quotient(-distance, std::abs(delta.integer(0)));
  BoundedMap map(node, {maximum(count, 0)});
  const Scalar offset =
      is_float(delta.type()) ? cast(map.coord(0), ends[0].type()) * delta.real(0) : map.coord(0) * delta.integer(0);
  return map.add(offset + map.of(ends[0]), node.type(0));
}

ValueId import_tile(NodeContext& node, Importer /*at_bounds*/) {
  LengthSpace& space = node.lengths.space;
  const Index from = input_shape(node);
  Index repeats = shape_input(node, 1, "repeats");
  require(repeats.size() == from.size(), "the repeats do not fit the shape {}", format_shape(node.shape(0)));
  Index shape;
  for (size_t axis = 0; axis < from.size(); ++axis)
    shape.push_back(space.times(from[axis], space.settle(repeats[axis])));
  BoundedMap map(node, shape);
  Index index = map.coords();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (number(repeats[axis]) != 1) index[axis] = unflatten_true(index[axis], {index[axis], map.of(from[axis])})[1];
  }
  return map.add(map.read(node.input(0), index), node.type(0));
}

/// `result[i] = x[firsts + i * steps]`.
ValueId slice(NodeContext& node, const Index& shape, const Index& firsts, const Dims& steps) {
  BoundedMap map(node, shape);
  Index index = map.coords();
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] * steps[axis] + map.of(firsts[axis]);
  return map.add(map.read(node.input(0), index), node.type(0));
}

ValueId import_slice(NodeContext& node, Importer /*at_bounds*/) {
  LengthSpace& space = node.lengths.space;
  const Index starts = integers_from(node, 1, "starts").value_or(Index());
  const Index ends = integers_from(node, 2, "ends").value_or(Index());
  const Dims axes = normalise_axes(node.integers_from(3, "axes").value_or(identity_order(starts.size())), node.rank(0));
  const Dims steps = node.integers_from(4, "steps").value_or(Dims(starts.size(), 1));
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "starts, ends, axes and steps differ in length");
  Index shape = input_shape(node);
  Index firsts(shape.size(), space.integer(0));
  Dims strides(shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    require(steps[i] != 0, "a step is 0");
    const Scalar length = shape[axes[i]];
    const int64_t beyond = node.shape(0)[axes[i]] + 1;
    const int64_t step = strides[axes[i]] = std::clamp(steps[i], -beyond, beyond);
    const auto place = [&](Scalar position, int64_t lowest) {
      position = clamp(position, -beyond, beyond);
      return minimum(maximum(select(position < 0, position + length, position), lowest),
                     step > 0 ? length : length - 1);
    };
    const Scalar first = place(starts[i], 0);
    const Scalar distance = step > 0 ? place(ends[i], 0) - first : first - place(ends[i], -1);
    shape[axes[i]] = maximum(-space.quotient(-distance, std::abs(step)), 0);
    // Where a fixed start lies past the length, the result is empty anyway.
    firsts[axes[i]] = step > 0 && number(starts[i]) >= 0 ? minimum(starts[i], beyond) : first;
  }
  return slice(node, shape, firsts, strides);
}

ValueId import_split(NodeContext& node, Importer at_bounds) {
  LengthSpace& space = node.lengths.space;
  const int64_t axis = node.axis("axis", 0, node.rank(0));
  if (!node.lengths.is_bounded(node.input(0), axis) &&
      (!node.has_input(1) || !(node.lengths.is_symbolic(node.input(1)) || node.lengths.is_measurable(node.input(1)))))
    return at_bounds(node);
  const int64_t count = node.output_count();
  require(node.integer("num_outputs", count) == count, "num_outputs contradicts its {} outputs", count);
  Index shape = input_shape(node);
  const Scalar length = shape[axis];
  Index sizes = integers_from(node, 1, "split").value_or(Index());
  if (sizes.empty()) {
    sizes.assign(count, -space.quotient(-length, count));
    if (node.version >= 18) sizes.back() = length - sizes.front() * (count - 1);
  }
  require(std::ssize(sizes) == count, "it has {} outputs for {} sizes", count, sizes.size());
  space.require(equal(std::accumulate(sizes.begin(), sizes.end(), space.integer(0)), length), "sizes that add up");
  Index firsts(shape.size(), space.integer(0));
  for (int index = 0; index < count; ++index) {
    shape[axis] = sizes[index];
    node.set_output(index, slice(node, shape, firsts, Dims(shape.size(), 1)));
    firsts[axis] = firsts[axis] + sizes[index];
  }
  return kNoValue;
}

ValueId import_pad(NodeContext& node, Importer /*at_bounds*/) {
  LengthSpace& space = node.lengths.space;
  const Index from = input_shape(node);
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Index pads = integers_from(node, 1, "pads").value_or(Index());
  const Dims axes = normalise_axes(node.integers_from(3, "axes").value_or(identity_order(from.size())), node.rank(0));
  require(pads.size() == 2 * axes.size(), "its {} pads do not fit {} axes", pads.size(), axes.size());
  Index shape = from;
  for (size_t i = 0; i < pads.size(); ++i) {
    const int64_t axis = axes[i % axes.size()];
    shape[axis] = shape[axis] + clamp(pads[i], -kMostTensorBytes, kMostTensorBytes);
    if (mode == "constant" || number(pads[i]) == 0) continue;
    const Scalar most = mode == "edge" ? pads[i] : mode == "wrap" ? from[axis] : from[axis] - 1;
    space.require(pads[i] >= 0 && pads[i] <= most && from[axis] > 0, "pads that are shorter than its input");
  }
  BoundedMap map(node, shape);
  Index index = map.coords();
  Scalar inside = map.integer(1, DType::Bool);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (number(pads[i]) == 0 && number(pads[i + axes.size()]) == 0) continue;
    const Scalar length = map.of(from[axes[i]]);
    Scalar& at = index[axes[i]] = index[axes[i]] - map.of(pads[i]);
    if (mode == "constant") inside = inside && at >= 0 && at < length;
    if (mode == "edge") at = minimum(at, length - 1);
    if (mode == "wrap") at = select(at < 0, at + length, select(at < length, at, at - length));
    if (mode == "reflect") at = select(at < 0, -at, minimum(at, (length - 1) * 2 - at));
  }
  const double attribute_fill = node.real("value", 0);
  const bool has_fill = node.has_input(2) && node.graph[node.input(2)].size() > 0;
  const Scalar fill = has_fill ? read_scalar(map, node, 2) : map.real(attribute_fill, node.type(0));
  return map.add(select(inside, map.read(node.input(0), index), fill), node.type(0));
}

/// DepthToSpace and SpaceToDepth take each block by itself.
template <bool Grows>
ValueId import_blocks(NodeContext& node, Importer at_bounds) {
  LengthSpace& space = node.lengths.space;
  Index shape = input_shape(node);
  const ValueId result = at_bounds(node);
  require(!node.lengths.is_bounded(node.input(0), 1), "its channels must have a fixed extent");
  const int64_t block = node.integer("blocksize");
  shape[1] = space.integer(node.graph[result].shape[1]);
  for (const int axis : {2, 3}) {
    if (!Grows) space.require(equal(space.remainder(shape[axis], block), 0), "sides that split into blocks");
    shape[axis] = Grows ? shape[axis] * block : space.quotient(shape[axis], block);
  }
  node.lengths.accept();
  return node.lengths.declare(result, shape);
}

constexpr BoundedRule kRules[] = {
    {"ConstantOfShape", import_constant_of_shape, 0, "0"},
    {"DepthToSpace", import_blocks<true>},
    {"Expand", import_expand, 1, "1"},
    {"Flatten", import_flatten},
    {"Pad", import_pad, 1, "1", false},
    {"Range", import_range, 0, "012"},
    {"Reshape", import_reshape, 1, "1", false},
    {"Shape", import_shape},
    {"Size", import_size},
    {"Slice", import_slice, 1, "12"},
    {"SpaceToDepth", import_blocks<false>},
    {"Split", import_split, 1, "1", false},
    {"Squeeze", import_squeeze},
    {"Tile", import_tile, 1, "1"},
};

}  // namespace

std::span<const BoundedRule> bounded_shape_rules() { return kRules; }

}  // namespace smelt::importer
