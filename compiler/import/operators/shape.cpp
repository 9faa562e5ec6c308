#include <algorithm>

#include "compiler/import/bounded/tracker.h"
#include "compiler/import/helpers.h"
#include "compiler/import/limits.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

ValueId import_identity(NodeContext& node) {
  node.set_output(0, node.operand(0));
  return kNoValue;
}

ValueId import_dropout(NodeContext& node) {
  node.ignore({"ratio", "seed"});
  require(node.flag("is_test", true), "is_test is 0, and training is not supported");
  if (node.has_input(2) && node.constant_scalar(2, "training mode").integer(0) != 0) {
    require(node.has_input(1) && node.constant_scalar(1, "ratio").real(0) == 0,
            "in training mode it draws random numbers\ncall model.eval() before exporting");
  }
  if (node.wants_output(1)) {
    const Index shape = node.lengths.shape_of(node.input(0));
    const ValueId mask = filled(node.graph, node.version < 10 ? node.type(0) : DType::Bool, node.shape(0), 1);
    node.set_output(1, node.lengths.declare(mask, shape));
  }
  return node.input(0);
}

ValueId import_reshape(NodeContext& node) {
  const Shape from = node.shape(0);
  Shape shape = node.shape_input(1, "shape");
  const std::string wanted = format_dims(shape);
  const bool copies_zero = !node.flag("allowzero");
  for (size_t axis = 0; copies_zero && axis < shape.size(); ++axis) {
    if (shape[axis] != 0) continue;
    require(axis < from.size(), "the shape {} copies an axis that {} lacks", wanted, format_shape(from));
    shape[axis] = from[axis];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    require(std::ranges::count(shape, -1) == 0, "the shape {} has -1 more than once", wanted);
    const int64_t rest = element_count(shape);
    require(rest > 0 && element_count(from) % rest == 0, "cannot reshape {} to {}", format_shape(from), wanted);
    *open = element_count(from) / rest;
  }
  return reshaped(node.graph, node.input(0), shape);
}

ValueId import_flatten(NodeContext& node) {
  const Shape shape = node.shape(0);
  int64_t axis = node.integer("axis", 1);
  if (axis != node.rank(0)) axis = normalise_axis(axis, node.rank(0));
  return reshaped(node.graph, node.input(0), {element_count(part(shape, 0, axis)), element_count(tail(shape, axis))});
}

ValueId import_squeeze(NodeContext& node) {
  const Shape from = node.shape(0);
  const Dims axes = normalise_axes(node.integers_from(1, "axes").value_or(Dims()), node.rank(0));
  Shape shape;
  for (int64_t axis = 0; axis < node.rank(0); ++axis) {
    const bool dropped = axes.empty() ? from[axis] == 1 : std::ranges::count(axes, axis) > 0;
    require(!dropped || from[axis] == 1, "the axis {} of {} does not have the extent 1", axis, format_shape(from));
    if (!dropped) shape.push_back(from[axis]);
  }
  return reshaped(node.graph, node.input(0), shape);
}

ValueId import_unsqueeze(NodeContext& node) {
  Dims axes = node.integers_from(1, "axes").value_or(Dims());
  require(std::ssize(axes) <= kMostAxes, "it adds {} axes, and the limit is {}", axes.size(), kMostAxes);
  axes = normalise_axes(axes, node.rank(0) + std::ssize(axes));
  std::ranges::sort(axes);
  Shape shape = node.shape(0);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshaped(node.graph, node.input(0), shape);
}

ValueId import_transpose(NodeContext& node) {
  Dims reversed = identity_order(node.rank(0));
  std::ranges::reverse(reversed);
  return transposed(node.graph, node.input(0), node.integers("perm", reversed));
}

ValueId import_expand(NodeContext& node) {
  const Shape wanted = node.shape_input(1, "shape");
  const std::optional<Shape> shape = broadcast_shapes(node.shape(0), wanted);
  require(shape.has_value(), "cannot expand {} to {}", format_shape(node.shape(0)), format_dims(wanted));
  return *shape == node.shape(0) ? node.input(0) : broadcast(node.graph, node.input(0), *shape);
}

ValueId import_tile(NodeContext& node) {
  const Shape from = node.shape(0);
  Shape shape = node.shape_input(1, "repeats");
  require(shape.size() == from.size() && std::ranges::all_of(shape, [](int64_t count) { return count >= 0; }),
          "the repeats {} do not fit the shape {}", format_dims(shape), format_shape(from));
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = checked_mul(shape[axis], from[axis]);
  element_count(shape);  // Refuses an overflowing shape.
  MapBuilder map(node.graph, shape);
  Index index = map.coords();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    index[axis] = map.remainder(index[axis], std::max<int64_t>(from[axis], 1));
  return map.add(map.read(node.input(0), index), node.type(0));
}

ValueId import_concat(NodeContext& node) {
  std::vector<ValueId> parts = node.inputs();
  // PyTorch lets a vector without elements stand for an empty tensor of any rank.
  const auto is_placeholder = [&](ValueId part) { return node.graph[part].shape == Shape{0}; };
  if (!std::ranges::all_of(parts, is_placeholder)) std::erase_if(parts, is_placeholder);
  return concatenate(node.graph, parts, node.axis("axis", {}, node.graph[parts[0]].rank()));
}

ValueId import_split(NodeContext& node) {
  const int64_t axis = node.axis("axis", 0, node.rank(0));
  const int64_t extent = node.shape(0)[axis];
  const int64_t count = node.output_count();
  require(count > 0 && node.integer("num_outputs", count) == count, "num_outputs contradicts its {} outputs", count);
  Dims sizes = node.integers_from(1, "split").value_or(Dims());
  if (sizes.empty()) {
    require(node.version >= 18 || extent % count == 0, "{} elements do not split into {} equal parts", extent, count);
    sizes.assign(count, ceil_div(extent, count));
    sizes.back() = extent - (count - 1) * sizes.front();
  }
  require(std::ssize(sizes) == count, "it has {} outputs for the sizes {}", count, format_dims(sizes));
  const std::vector<ValueId> parts = split_axis(node.graph, node.input(0), axis, sizes);
  for (int index = 0; index < count; ++index) node.set_output(index, parts[index]);
  return kNoValue;
}

ValueId import_slice(NodeContext& node) {
  const Shape from = node.shape(0);
  const Dims starts = node.integers_from(1, "starts").value_or(Dims());
  const Dims ends = node.integers_from(2, "ends").value_or(Dims());
  const Dims axes = normalise_axes(node.integers_from(3, "axes").value_or(identity_order(starts.size())), node.rank(0));
  const Dims steps = node.integers_from(4, "steps").value_or(Dims(starts.size(), 1));
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "starts, ends, axes and steps differ in length");
  Shape shape = from;
  Dims firsts(from.size(), 0);
  Dims strides(from.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    require(steps[i] != 0, "a step is 0");
    const int64_t extent = from[axes[i]];
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[i], -extent, extent);
    const auto place = [&](int64_t position, int64_t lowest) {
      return std::clamp(position < 0 ? position + extent : position, lowest, step > 0 ? extent : extent - 1);
    };
    const int64_t first = place(starts[i], 0);
    const int64_t distance = step > 0 ? place(ends[i], 0) - first : first - place(ends[i], -1);
    shape[axes[i]] = std::max<int64_t>(ceil_div(distance, std::abs(step)), 0);
    firsts[axes[i]] = first;
    strides[axes[i]] = step;
  }
  if (shape == from && strides == Dims(from.size(), 1)) return node.input(0);
  return crop(node.graph, node.input(0), shape, firsts, strides);
}

/// The position that padding of `mode` reads, for one within `extent` elements or beyond them.
Scalar padded_position(Scalar position, int64_t extent, std::string_view mode) {
  ExprBuilder& builder = *position.builder;
  const Range range = position.instr().range;
  if (range.within(0, extent - 1)) return position;
  require(extent > 0, "{} padding needs at least one element", mode);
  if (mode == "edge" || extent == 1) return clamp(position, 0, extent - 1);
  if (mode == "wrap") return builder.remainder(position, extent);
  const int64_t period = 2 * (extent - 1);
  const Scalar phase =
      range.within(-period, period) ? maximum(position, -position) : builder.remainder(position, period);
  return minimum(phase, period - phase);
}

ValueId import_pad(NodeContext& node) {
  const Shape from = node.shape(0);
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Dims pads = node.integers_from(1, "pads").value_or(Dims());
  const Dims axes = normalise_axes(node.integers_from(3, "axes").value_or(identity_order(from.size())), node.rank(0));
  require(pads.size() == 2 * axes.size(), "the pads {} do not fit {} axes", format_dims(pads), axes.size());
  const double attribute_fill = node.real("value", 0);
  if (pads == Dims(pads.size())) return node.input(0);
  Shape shape = from;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t end = pads[i + axes.size()];
    require(std::max(pads[i], end) <= kMostTensorBytes && std::min(pads[i], end) >= -kMostTensorBytes,
            "the pads {} are too large", format_dims(pads));
    shape[axes[i]] += pads[i] + end;
  }
  element_count(shape);  // Refuses a negative or overflowing shape.

  MapBuilder map(node.graph, shape);
  Index index = map.coords();
  Scalar inside = map.integer(1, DType::Bool);
  for (size_t i = 0; i < axes.size(); ++i) {
    Scalar& position = index[axes[i]];
    position = position - pads[i];
    if (mode == "constant") {
      inside = inside && in_range(position, from[axes[i]]);
      continue;
    }
    // Negative pads cut first, and the others continue what is left.
    const int64_t cut = std::max<int64_t>(-pads[i], 0);
    const int64_t left = from[axes[i]] - cut + std::min<int64_t>(pads[i + axes.size()], 0);
    if (shape[axes[i]] > 0) position = padded_position(position - cut, left, mode) + cut;
  }
  const bool has_fill = node.has_input(2) && node.graph[node.input(2)].size() > 0;
  const Scalar fill = has_fill ? read_scalar(map, node, 2) : map.real(attribute_fill, node.type(0));
  return map.add(select(inside, map.read(node.input(0), index), fill), node.type(0));
}

int64_t block_size(NodeContext& node) {
  const int64_t block = node.integer("blocksize");
  require(node.rank(0) == 4 && block > 0, "it takes four axes and a positive blocksize");
  return block;
}

ValueId import_depth_to_space(NodeContext& node) {
  const int64_t block = block_size(node);
  const Shape x = node.shape(0);
  const int64_t channels = x[1] / block / block;
  require(channels * block * block == x[1], "{} channels do not split into blocks of {}x{}", x[1], block, block);
  const bool depth_first = node.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Shape split = depth_first ? Shape{block, block, channels} : Shape{channels, block, block};
  const ValueId blocks = reshape(node.graph, node.input(0), joined({{x[0]}, split, tail(x, 2)}));
  const ValueId moved = transpose(node.graph, blocks, depth_first ? Dims{0, 3, 4, 1, 5, 2} : Dims{0, 1, 4, 2, 5, 3});
  return reshape(node.graph, moved, {x[0], channels, x[2] * block, x[3] * block});
}

ValueId import_space_to_depth(NodeContext& node) {
  const int64_t block = block_size(node);
  const Shape x = node.shape(0);
  require(x[2] % block == 0 && x[3] % block == 0, "{} does not split into blocks of {}", format_shape(x), block);
  const ValueId blocks = reshape(node.graph, node.input(0), {x[0], x[1], x[2] / block, block, x[3] / block, block});
  const ValueId moved = transpose(node.graph, blocks, {0, 3, 5, 1, 2, 4});
  return reshape(node.graph, moved, {x[0], x[1] * block * block, x[2] / block, x[3] / block});
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", import_by_function_body, "Constant shape."},
    {"Concat", import_concat},
    {"DepthToSpace", import_depth_to_space},
    {"Dropout", import_dropout, "Not in training mode, unless the ratio is 0."},
    {"Expand", import_expand, "Constant shape."},
    {"Flatten", import_flatten},
    {"Identity", import_identity},
    {"Pad", import_pad, "Constant pads and axes."},
    {"Reshape", import_reshape, "Constant shape."},
    {"Slice", import_slice, "Constant starts, ends, axes and steps."},
    {"SpaceToDepth", import_space_to_depth},
    {"Split", import_split, "Constant sizes."},
    {"Squeeze", import_squeeze, "Constant axes."},
    {"Tile", import_tile, "Constant repeats."},
    {"Transpose", import_transpose},
    {"Unsqueeze", import_unsqueeze, "Constant axes."},
};

}  // namespace

Family shape_operators() { return {"Shapes and data movement", kOperators}; }

}  // namespace smelt::importer
