#include "compiler/import/frame.h"

#include <algorithm>
#include <cmath>

#include "compiler/import/node_context.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

using Channels = InputFormat::Channels;
using Kind = InputFormat::Adjustment::Kind;

/// An image has no more channels than this, and a longer side.
constexpr int64_t kMostColours = 4;
constexpr int64_t kOpen = INT64_MAX;

Shape declared_extents(const DeclaredPort& input) {
  Shape extents;
  for (const DeclaredPort::Dimension& dimension : input.shape.value_or(std::vector<DeclaredPort::Dimension>())) {
    extents.push_back(dimension.extent.value_or(kOpen));
  }
  return extents;
}

/// The one of the two usual places that has few enough channels. Three axes are an image only where one is RGB.
std::optional<int64_t> find_channel_axis(const Shape& shape, const InputFormat& format) {
  const int64_t rank = std::ssize(shape);
  if (format.channel_axis && rank > 0) return normalise_axis(*format.channel_axis, rank);
  if (rank < 3) return std::nullopt;
  const auto fits = [&](int64_t axis) { return rank == 3 ? shape[axis] == 3 : shape[axis] <= kMostColours; };
  const int64_t first = rank == 3 ? 0 : 1;
  if (fits(first) == fits(rank - 1)) return std::nullopt;
  return fits(first) ? first : rank - 1;
}

/// The model's axes as they lie in the frame, outermost first.
Dims frame_order(size_t rank, std::optional<int64_t> channel_axis, const InputFormat& format) {
  Dims order = identity_order(rank);
  if (format.channels == Channels::AsInModel || !channel_axis || rank < 2) return order;
  std::erase(order, *channel_axis);
  const bool has_batch = rank != 3 || format.channel_axis;
  order.insert(format.channels == Channels::Last ? order.end() : order.begin() + (has_batch ? 1 : 0), *channel_axis);
  return order;
}

/// How many of the frame's innermost axes make up a row.
size_t row_axes(const Dims& order, std::optional<int64_t> channel_axis) { return order.back() == channel_axis ? 2 : 1; }

bool needs_channel_axis(const InputFormat& format, size_t rank) {
  return format.channels != Channels::AsInModel || !format.colours.empty() || (format.pitch && rank > 3) ||
         std::ranges::any_of(format.adjustments, [](const auto& each) { return each.numbers.size() > 1; });
}

/// The adjustments together, as `x * factor + shift` for each channel.
struct Affine {
  std::vector<double> factors;
  std::vector<double> shifts;
};

Affine combine(const std::vector<InputFormat::Adjustment>& adjustments, int64_t channels) {
  Affine affine{{1.0}, {0.0}};
  for (const auto& [kind, numbers] : adjustments) {
    require(numbers.size() == 1 || std::ssize(numbers) == channels,
            "a list has {} numbers, but the model takes {} channel(s)\ngive one number, or one for each channel",
            numbers.size(), channels);
    affine.factors.resize(std::max(affine.factors.size(), numbers.size()), affine.factors[0]);
    affine.shifts.resize(affine.factors.size(), affine.shifts[0]);
    for (size_t channel = 0; channel < affine.factors.size(); ++channel) {
      const double number = numbers[channel % numbers.size()];
      const double factor = kind == Kind::Multiply ? number : kind == Kind::Divide ? 1 / number : 1;
      affine.factors[channel] *= factor;
      affine.shifts[channel] = affine.shifts[channel] * factor - (kind == Kind::Subtract ? number : 0);
      require(std::isfinite(static_cast<float>(std::abs(affine.factors[channel]) + std::abs(affine.shifts[channel]))),
              "scale, mean and std together are beyond the range of f32");
    }
  }
  return affine;
}

/// A few numbers become literals, so that the first step waits for no weights.
Scalar per_channel(Graph& graph, MapBuilder& map, const std::vector<double>& numbers, Scalar channel, DType type) {
  const int64_t count = std::ssize(numbers);
  if (std::ranges::count(numbers, numbers[0]) == count) return map.real(numbers[0], type);
  if (count > kMostColours) return map.read(graph.add_constant(Tensor::of_reals(type, {count}, numbers)), {channel});
  Scalar result = map.real(numbers.back(), type);
  for (int64_t i = count - 2; i >= 0; --i) result = select(channel <= i, map.real(numbers[i], type), result);
  return result;
}

/// Joins the innermost `axes` of a frame and of an index into it, and pads them to the pitch.
void join_rows(MapBuilder& map, size_t axes, int64_t pitch, DType type, Shape& shape, Index& index) {
  require(shape.size() > axes, "a pitch needs rows, and {} has none", format_shape(shape));
  const size_t outer = shape.size() - axes;
  const Shape row(shape.begin() + outer, shape.end());
  const int64_t bytes = element_count(row) * size_of(type);
  require(pitch >= bytes, "pitch={} is less than the {} bytes of a row\nthe pitch counts bytes, not pixels", pitch,
          bytes);
  require(pitch % size_of(type) == 0, "pitch={} is no multiple of the {} bytes of {}", pitch, size_of(type),
          name_of(type));
  index[outer] = map.flatten({index.begin() + outer, index.end()}, row_major_strides(row));
  shape[outer] = pitch / size_of(type);
  index.resize(outer + 1);
  shape.resize(outer + 1);
}

}  // namespace

ValueId add_frame(Graph& graph, const DeclaredPort& input, const TensorType& wanted, const InputFormat& format) {
  const DType type = format.type.value_or(wanted.type);
  require(is_float(wanted.type) || (type == wanted.type && format.adjustments.empty()),
          "the model takes {}, and only a float input can be converted or scaled", name_of(wanted.type));
  // What the model declares comes first, so that the answer does not change with the size of the image.
  std::optional<int64_t> axis = find_channel_axis(declared_extents(input), format);
  if (!axis) axis = find_channel_axis(wanted.shape, format);
  require(axis || !needs_channel_axis(format, wanted.shape.size()),
          "cannot tell which axis of {} holds the channels\nadd axis=N to the format, counting from 0",
          format_shape(wanted.shape));
  const int64_t channels = axis ? wanted.shape[*axis] : 1;
  require(format.colours.empty() || channels == 3, "{} is for 3 channels, but the model takes {}", format.colours,
          channels);

  MapBuilder map(graph, wanted.shape);
  const Scalar channel = axis ? map.coord(*axis) : map.integer(0);
  Shape shape;
  Index index;
  const Dims order = frame_order(wanted.shape.size(), axis, format);
  for (const int64_t each : order) {
    const bool is_colour = each == axis && !format.colours.empty();
    shape.push_back(is_colour ? std::ssize(format.colours) : wanted.shape[each]);
    index.push_back(is_colour && format.colours[0] == 'b' ? 2 - channel : map.coord(each));
  }
  if (format.pitch) join_rows(map, order.empty() ? 1 : row_axes(order, axis), *format.pitch, type, shape, index);

  Scalar element = map.read(graph.add_input(input.name, type, shape), index);
  if (!format.adjustments.empty()) {
    const DType computed = compute_type(wanted.type);
    const Affine affine = combine(format.adjustments, channels);
    element = cast(element, computed) * per_channel(graph, map, affine.factors, channel, computed) +
              per_channel(graph, map, affine.shifts, channel, computed);
  }
  const ValueId result = map.add(element, wanted.type);
  graph.nodes.back().origins = {{"InputFormat", input.name}};
  return result;
}

DeclaredPort fixed_by_frame(DeclaredPort input, const InputFormat& format, const Shape& frame) {
  const Shape extents = declared_extents(input);
  const std::optional<int64_t> axis = find_channel_axis(extents, format);
  if (extents.empty() || (!axis && needs_channel_axis(format, extents.size()))) return input;
  const Dims order = frame_order(extents.size(), axis, format);
  const size_t hidden = format.pitch ? std::min(row_axes(order, axis), order.size()) : 0;
  for (size_t place = 0; place < std::min(order.size() - hidden, frame.size()); ++place) {
    std::optional<int64_t>& extent = (*input.shape)[order[place]].extent;
    if (!extent) extent = order[place] == axis && !format.colours.empty() ? 3 : frame[place];
  }
  return input;
}

}  // namespace smelt::importer
