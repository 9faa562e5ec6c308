#include "compiler/import/bounded/tracker.h"
#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"
#include "compiler/import/resize.h"
#include "compiler/import/window.h"

namespace smelt::importer {
namespace {

/// One of the cells around a fractional position along an axis, as a whole float, and its share.
struct Neighbour {
  Scalar cell;
  Scalar weight;
};

Neighbour linear_neighbour(Scalar position, Scalar tap) {
  const Scalar below = unary(Op::Floor, position);
  const Scalar fraction = position - below;
  const Scalar rest = 1 - fraction;
  return {below + cast(tap, position.type()), select(equal(tap, 0), rest, fraction)};
}

Neighbour cubic_neighbour(Scalar position, Scalar tap) {
  constexpr double kA = -0.75;
  const Scalar offset = cast(tap - 1, position.type());
  const Scalar cell = unary(Op::Floor, position) + offset;
  const Scalar distance = unary(Op::Abs, position - cell);
  const Scalar near = cubic_weight(distance, kA, true);
  const Scalar far = cubic_weight(distance, kA, false);
  return {cell, select(distance < 1, near, far)};
}

/// The weighted element of `x` [N, C, spatial...] at the neighbours' cells, or 0 where they lie outside it.
Scalar weighted_sample(MapBuilder& map, const NodeContext& node, Index index,
                       const std::vector<Neighbour>& neighbours) {
  const Shape shape = node.shape(0);
  Scalar inside = map.integer(1, DType::Bool);
  Scalar weight = scalar_like(neighbours[0].weight, 1);
  for (const Neighbour& neighbour : neighbours) {
    const Scalar cell = cast(neighbour.cell, DType::I64);
    inside = inside && in_range(cell, shape[index.size()]);
    weight = weight * neighbour.weight;
    index.push_back(cell);
  }
  return select(inside, cast(map.read(node.input(0), index), weight.type()) * weight, 0);
}

/// Brings a position into `extent` cells, as GridSample's padding mode says.
Scalar bound_position(Scalar position, int64_t extent, std::string_view padding, bool align_corners) {
  if (padding == "zeros") return position;
  const double low = align_corners ? 0 : -0.5;
  const auto span = static_cast<double>(align_corners ? extent - 1 : extent);
  if (padding == "reflection" && span > 0) {
    const Scalar phase = binary(Op::Rem, unary(Op::Abs, position - low), 2 * span);
    position = minimum(phase, 2 * span - phase) + low;
  }
  return clamp(position, 0, extent - 1);
}

ValueId import_grid_sample(NodeContext& node) {
  const Shape x = node.shape(0);
  const Shape grid = node.shape(1);
  const int64_t rank = node.rank(0) - 2;
  require(rank >= 1 && rank <= 3 && grid.size() == x.size() && grid[0] == x[0] && grid.back() == rank,
          "the grid {} does not fit the input {}, which has one to three spatial axes", format_shape(grid),
          format_shape(x));
  const std::string_view mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool align_corners = node.flag("align_corners");
  require(is_float(node.type(0)), "only floats can be sampled, not {}", name_of(node.type(0)));
  const int64_t taps = mode == "nearest" ? 1 : mode.ends_with("linear") ? 2 : 4;

  const auto term = [&](MapBuilder& map, const Index& at, const Index& tap) {
    std::vector<Neighbour> neighbours;
    Index point = at;
    point.erase(point.begin() + 1);
    point.emplace_back();
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t extent = x[axis + 2];
      const auto bound = [&](Scalar position) { return bound_position(position, extent, padding, align_corners); };
      point.back() = map.integer(rank - 1 - axis);  // The grid lists the innermost axis first.
      const Scalar shifted = cast(map.read(node.input(1), point), compute_type(node.type(0))) + 1;
      const Scalar position = align_corners ? shifted * 0.5 * (extent - 1) : (shifted * extent - 1) * 0.5;
      if (taps == 1) {
        neighbours.push_back({unary(Op::Round, bound(position)), scalar_like(position, 1)});
      } else if (taps == 2) {
        neighbours.push_back(linear_neighbour(bound(position), tap[axis]));
      } else {
        neighbours.push_back(cubic_neighbour(position, tap[axis]));
        neighbours.back().cell = bound(neighbours.back().cell);
      }
    }
    return weighted_sample(map, node, {at[0], at[1]}, neighbours);
  };
  return sum_of_terms(node.graph, joined({{x[0], x[1]}, part(grid, 1, rank + 1)}), Dims(rank, taps), node.type(0),
                      term);
}

/// ONNX's function body squeezes every axis of extent 1, and divides by 0 for one of those with `align_corners`.
ValueId import_affine_grid(NodeContext& node) {
  const Dims size = node.shape_input(1, "size");
  const int64_t rank = std::ssize(size) - 2;
  require(rank == 2 || rank == 3, "its size must have 4 or 5 entries, but is {}", format_dims(size));
  node.require_shape(0, {size[0], rank, rank + 1}, "theta");
  const bool align_corners = node.flag("align_corners");
  const Shape shape = joined({{size[0]}, tail(size, 2), {rank}});
  element_count(shape);  // Refuses a negative or overflowing shape.
  MapBuilder map(node.graph, shape);
  const Index at = map.coords();
  const auto theta = [&](int64_t column) { return map.read(node.input(0), {at[0], at.back(), map.integer(column)}); };
  Scalar result = theta(rank);
  for (int64_t column = 0; column < rank; ++column) {
    const int64_t axis = rank - column;  // The columns list the innermost axis first.
    const Scalar from_centre = cast(at[axis] * 2 - (shape[axis] - 1), result.type());
    const Scalar position = from_centre / std::max<int64_t>(shape[axis] - (align_corners ? 1 : 0), 1);
    result = result + theta(column) * position;
  }
  return map.add(result, node.type(0));
}

ValueId import_roi_align(NodeContext& node) {
  Tracker& tracker = node.lengths;
  require(node.rank(0) == 4 && node.rank(1) == 2 && node.rank(2) == 1 && node.shape(1)[1] == 4 &&
              !tracker.is_bounded(node.input(1), 1) && node.graph[node.input(0)].size() > 0,
          "it takes an input of four axes, boxes of the shape Rx4 and R batch indices");
  const Index x = tracker.shape_of(node.input(0));
  const Scalar count = tracker.space.unify(tracker.length(node.input(1), 0), tracker.length(node.input(2), 0));
  const bool half_pixel = node.version >= 16 && node.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const RegionPool pool{{node.integer("output_height", 1), node.integer("output_width", 1)},
                        std::max<int64_t>(node.integer("sampling_ratio", 0), 0),
                        node.choice("mode", {"avg", "max"}) == "max"};
  const double scale = node.real("spatial_scale", 1);

  // A region past the count has no image to sample, and so costs little.
  MapBuilder map(node.graph, {LengthSpace::bound(count), 2, 3});
  const auto corner = [&](int64_t last) {
    return map.read(node.input(1), {map.coord(0), last - map.coord(1)}) * scale;
  };
  const Scalar start = corner(1) - (half_pixel ? 0.5 : 0);
  const Scalar size = corner(3) - (half_pixel ? 0.5 : 0) - start;
  const Scalar extent = select(map.coord(0) < tracker.in(map, count),
                               select(map.coord(1) < 1, tracker.in(map, x[2]), tracker.in(map, x[3])), 0);
  const Scalar part = select(map.coord(2) < 2, half_pixel ? size : maximum(size, 1), cast(extent, size.type()));
  const ValueId regions = map.add(select(map.coord(2) < 1, start, part), size.type());

  MapBuilder chooser(node.graph, {LengthSpace::bound(count)});
  const Scalar image = chooser.read(node.input(2), chooser.coords());
  const Scalar checked = select(image < tracker.in(chooser, x[0]), image, -1);
  const Scalar exists = chooser.coord(0) < tracker.in(chooser, count);
  const ValueId images = chooser.add(chooser.check_index(select(exists, checked, 0), node.shape(0)[0]), DType::I64);
  const ValueId result = node.graph.add(pool, {node.input(0), regions, images});
  tracker.accept();
  return tracker.declare(result,
                         {count, x[1], tracker.space.integer(pool.bins[0]), tracker.space.integer(pool.bins[1])});
}

/// Samples each tap into channels of its own, which a pointwise convolution then mixes.
ValueId import_deform_conv(NodeContext& node) {
  Graph& graph = node.graph;
  const Shape x = node.shape(0);
  const Conv conv = read_conv(node, x, node.shape(1));
  const Shape y = infer_results(conv, graph.types_of({node.input(0), node.input(1)}))[0].shape;
  const Window& window = conv.window;
  const int64_t rank = std::ssize(window.size);
  const int64_t taps = element_count(window.size);
  const int64_t groups = node.integer("offset_group", 1);
  require(groups > 0 && x[1] >= groups && x[1] % groups == 0, "{} channels do not split into {} offset groups", x[1],
          groups);
  const auto per_position = [&](int64_t channels) { return joined({{x[0], checked_mul(channels, taps)}, tail(y, 2)}); };
  require(node.shape(2) == per_position(groups * rank) && (!node.has_input(4) || node.shape(4) == per_position(groups)),
          "the offsets must have the shape {}, and the mask {}", format_shape(per_position(groups * rank)),
          format_shape(per_position(groups)));

  const auto term = [&](MapBuilder& map, const Index& at, const Index& corner) {
    const Scalar channel = map.quotient(at[1], taps);
    const Scalar tap = map.remainder(at[1], taps);
    const Scalar slot = map.quotient(channel, x[1] / groups) * taps + tap;
    const Index within = map.unflatten(tap, window.size);
    Index source = at;
    std::vector<Neighbour> neighbours;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Scalar start = at[axis + 2] * window.strides[axis] - window.pads_begin[axis];
      const Scalar cell = start + within[axis] * window.dilations[axis];
      source[1] = slot * rank + axis;
      const Scalar offset = map.read(node.input(2), source);
      neighbours.push_back(linear_neighbour(cast(cell, offset.type()) + offset, corner[axis]));
    }
    const Scalar sample = weighted_sample(map, node, {at[0], channel}, neighbours);
    source[1] = slot;
    return node.has_input(4) ? sample * map.read(node.input(4), source) : sample;
  };
  const Dims ones(rank, 1);
  std::vector<ValueId> operands{sum_of_terms(graph, per_position(x[1]), Dims(rank, 2), node.type(0), term),
                                reshape(graph, node.input(1), joined({{y[1], node.shape(1)[1] * taps}, ones}))};
  if (node.has_input(3)) operands.push_back(node.input(3));
  return graph.add(Conv{{ones, ones, ones, Dims(rank), Dims(rank)}, conv.groups}, operands);
}

constexpr Operator kOperators[] = {
    {"AffineGrid", import_affine_grid, "Constant size."},
    {"DeformConv", import_deform_conv, "One to three spatial axes."},
    {"GridSample", import_grid_sample, "Floats, with one to three spatial axes."},
    {"Resize", import_resize,
     "Constant scales and roi. With `align_corners` or `tf_crop_and_resize`, scales must give whole lengths."},
    {"RoiAlign", import_roi_align},
    {"Upsample", import_resize, "Constant scales."},
};

}  // namespace

Family sampling_operators() { return {"Resampling", kOperators}; }

}  // namespace smelt::importer
