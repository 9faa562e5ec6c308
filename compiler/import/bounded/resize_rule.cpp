#include "compiler/import/bounded/resize_rule.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/import/helpers.h"

namespace smelt::importer {
namespace {

constexpr int kSizes = 3;

/// In integers, so that a tie between two neighbours is exact.
struct Fraction {
  Scalar numerator;
  Scalar denominator;
};

struct Axis {
  int64_t axis = 0;
  Scalar from;
  Scalar to;
  std::optional<Fraction> scale;  ///< Nothing where a scale is given that has no small fraction.
};

std::optional<Fraction> fraction_of(LengthSpace& space, double scale) {
  constexpr int64_t kDenominator = 1024;
  const double numerator = scale * kDenominator;
  if (!(scale > 0 && scale <= kDenominator)) return std::nullopt;
  if (numerator != std::floor(numerator)) {
    // An f32 is only near the 1/n that was meant. One that is above it gives the same lengths.
    const double divisor = std::round(1 / scale);
    const bool is_unit = divisor <= kDenominator && static_cast<float>(1 / divisor) == scale && scale > 1 / divisor;
    return is_unit ? std::optional(Fraction{space.integer(1), space.integer(std::llround(divisor))}) : std::nullopt;
  }
  const int64_t common = std::gcd(static_cast<int64_t>(numerator), kDenominator);
  return Fraction{space.integer(static_cast<int64_t>(numerator) / common), space.integer(kDenominator / common)};
}

/// Those that change.
std::vector<Axis> read_axes(NodeContext& node) {
  LengthSpace& space = node.lengths.space;
  const Index from = node.lengths.shape_of(node.input(0));
  const Dims axes = normalise_axes(node.integers("axes", identity_order(from.size())), node.rank(0));
  const Index sizes = node.has_input(kSizes) ? integers_from(node, kSizes, "sizes").value() : Index();
  std::vector<double> scales = node.reals("scales");
  if (const int input = node.version < 11 ? 1 : 2; scales.empty() && node.has_input(input)) {
    const Tensor tensor = node.fold(node.input(input), "scales");
    for (int64_t i = 0; i < tensor.size(); ++i) scales.push_back(tensor.real(i));
  }
  require(scales.empty() != sizes.empty() && scales.size() + sizes.size() == axes.size(),
          "it needs either scales or sizes, with an entry for each of {} axes", axes.size());
  std::vector<Axis> changed;
  for (size_t i = 0; i < axes.size(); ++i) {
    Axis axis{axes[i], from[axes[i]], from[axes[i]]};
    if (sizes.empty()) {
      axis.scale = fraction_of(space, scales[i]);
      // Past this, the rounding of such a scale would show in the length.
      if (scales[i] * 1024 != std::floor(scales[i] * 1024) && LengthSpace::bound(axis.from) >= 1 << 22)
        axis.scale.reset();
      if (axis.scale) axis.to = space.settle(axis.from * axis.scale->numerator / axis.scale->denominator);
    } else {
      axis.to = space.settle(sizes[i]);
      axis.scale = {axis.to, axis.from};
    }
    if (sizes.empty() ? scales[i] != 1 : axis.to.id != axis.from.id) changed.push_back(axis);
  }
  return changed;
}

/// Where the Map's position lies in the input. One before the start counts as the start.
Fraction source_of(BoundedMap& map, const Axis& axis, std::string_view coordinates) {
  const Scalar x = map.coord(axis.axis);
  const Scalar up = map.of(axis.scale.value().numerator);
  const Scalar down = map.of(axis.scale.value().denominator);
  if (coordinates == "asymmetric") return {x * down, up};
  if (coordinates == "align_corners") return {x * (map.of(axis.from) - 1), maximum(map.of(axis.to) - 1, 1)};
  const Scalar centred = maximum((x * 2 + 1) * down - up, 0);
  return {coordinates == "half_pixel" ? centred : select(map.of(axis.to) > 1, centred, 0), up * 2};
}

Scalar nearest_cell(const Fraction& source, std::string_view rounding) {
  const auto& [numerator, denominator] = source;
  if (rounding == "floor") return numerator / denominator;
  if (rounding == "ceil") return (numerator + denominator - 1) / denominator;
  return (numerator * 2 + denominator - (rounding == "round_prefer_floor" ? 1 : 0)) / (denominator * 2);
}

Scalar interpolate(BoundedMap& map, ValueId x, Index index, std::span<const Axis> axes, std::string_view coordinates) {
  if (axes.empty()) return map.read(x, index);
  const auto [numerator, denominator] = source_of(map, axes[0], coordinates);
  const Scalar below = numerator / denominator;
  const auto at = [&](Scalar cell) {
    index[axes[0].axis] = minimum(cell, map.of(axes[0].from) - 1);
    return interpolate(map, x, index, axes.subspan(1), coordinates);
  };
  const Scalar low = at(below);
  const Scalar high = at(below + 1);
  const Scalar share = cast(numerator - below * denominator, low.type()) / cast(denominator, low.type());
  const Scalar kept = low * (1 - share);
  return kept + high * share;
}

}  // namespace

ValueId import_bounded_resize(NodeContext& node, Importer at_bounds) {
  constexpr size_t kMostLinearAxes = 3;
  const std::vector<Axis> axes = read_axes(node);
  const bool has_sizes = node.has_input(kSizes) && node.graph[node.input(kSizes)].size() > 0;
  const bool is_old = node.version < 11;
  const std::string coordinates = is_old ? "asymmetric"
                                  : node.has("coordinate_transformation_mode")
                                      ? node.text("coordinate_transformation_mode")
                                      : "half_pixel";
  require(coordinates != "tf_crop_and_resize" && node.choice("keep_aspect_ratio_policy", {"stretch"}) == "stretch",
          "cropping is not supported with a bounded axis");
  if (std::ranges::all_of(
          axes, [](const Axis& axis) { return LengthSpace::number(axis.from) && LengthSpace::number(axis.to); })) {
    if (has_sizes) {
      Index sizes = integers_from(node, kSizes, "sizes").value();
      for (Scalar& size : sizes) size = node.lengths.space.settle(size);
      node.replace_input(kSizes, integer_constant(node.graph, {std::ssize(sizes)}, Tracker::bounds_of(sizes)));
    }
    return at_bounds(node);
  }

  const bool is_linear = node.choice("mode", {"nearest", "linear"}) == "linear";
  if (!is_old)
    node.choice("coordinate_transformation_mode", {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"});
  const std::string_view rounding =
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  node.ignore({"cubic_coeff_a", "exclude_outside", "extrapolation_value"});
  require(!node.flag("antialias") && (!is_linear || (is_float(node.type(0)) && axes.size() <= kMostLinearAxes)),
          "along a bounded axis it must be nearest, or linear on floats without antialiasing");
  Index shape = node.lengths.shape_of(node.input(0));
  for (const Axis& axis : axes) {
    require(axis.scale && (has_sizes || LengthSpace::number(axis.scale->denominator) == 1 ||
                           (!is_old && coordinates != "align_corners")),
            "its scale is not supported along a bounded axis\ngive the output's size instead");
    node.lengths.space.require(axis.from > 0 || equal(axis.to, 0), "an input that is not empty");
    shape[axis.axis] = axis.to;
  }
  BoundedMap map(node, shape);
  Index index = map.coords();
  if (is_linear) return map.add(interpolate(map, node.input(0), index, axes, coordinates), node.type(0));
  for (const Axis& axis : axes) {
    const Scalar cell = nearest_cell(source_of(map, axis, coordinates), is_old ? "floor" : rounding);
    index[axis.axis] = minimum(cell, map.of(axis.from) - 1);
  }
  return map.add(map.read(node.input(0), index), node.type(0));
}

}  // namespace smelt::importer
