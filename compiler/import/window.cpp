#include "compiler/import/window.h"

#include <algorithm>

#include "compiler/import/helpers.h"

namespace smelt::importer {
namespace {

/// Far beyond any real window, and small enough that sums of products of two cannot overflow.
constexpr int64_t kLargestSetting = int64_t{1} << 30;

Dims checked_list(const Dims& list, std::string_view name, size_t count, int64_t least) {
  require(list.size() == count, "{} must have {} entries, but is {}", name, count, format_dims(list));
  require(std::ranges::all_of(list, [&](int64_t each) { return each >= least && each <= kLargestSetting; }),
          "{} must lie within {} to {}, but is {}", name, least, kLargestSetting, format_dims(list));
  return list;
}

}  // namespace

Window read_window(NodeContext& node, const Dims& size) {
  const int64_t rank = std::ssize(size);
  require(rank >= 1 && rank <= 3, "it has {} spatial axes, and smelt takes one to three", rank);
  const auto list = [&](std::string_view name, size_t count, int64_t least) {
    return checked_list(node.integers(name, Dims(count, least)), name, count, least);
  };
  const Dims pads = list("pads", 2 * rank, 0);
  return {checked_list(size, "the kernel's shape", rank, 1), list("strides", rank, 1), list("dilations", rank, 1),
          part(pads, 0, rank), tail(pads, rank)};
}

Window read_padded_window(NodeContext& node, const Dims& size, const Shape& input) {
  require(input.size() == size.size() + 2, "the kernel {} does not fit the input {}", format_shape(size),
          format_shape(input));
  Window window = read_window(node, size);
  const std::string_view mode = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  if (mode == "NOTSET") return window;
  const Dims given = joined({window.pads_begin, window.pads_end});
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const int64_t extent = input[axis + 2];
    const int64_t last_start = (ceil_div(extent, window.strides[axis]) - 1) * window.strides[axis];
    const int64_t total = mode == "VALID" ? 0 : std::max<int64_t>(last_start + window.reach(axis) - extent, 0);
    window.pads_begin[axis] = mode == "SAME_LOWER" ? total - total / 2 : total / 2;
    window.pads_end[axis] = total - window.pads_begin[axis];
  }
  require(given == Dims(given.size()) || given == joined({window.pads_begin, window.pads_end}),
          "pads {} contradicts auto_pad {}", format_dims(given), mode);
  return window;
}

PoolWindow read_pool_window(NodeContext& node) {
  const Shape input = node.shape(0);
  const Window declared = read_padded_window(node, node.integers("kernel_shape"), input);
  Window window = declared;
  const bool rounds_up = node.flag("ceil_mode");
  for (size_t axis = 0; rounds_up && axis < window.size.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t input_end = window.pads_begin[axis] + input[axis + 2];
    int64_t last = ceil_div(input_end + window.pads_end[axis] - window.reach(axis), stride);
    if (last * stride >= input_end) --last;  // No window starts in the end padding.
    const int64_t needed = last * stride + window.reach(axis) - input_end;
    window.pads_end[axis] = std::max<int64_t>(std::clamp(window.pads_end[axis], needed, needed + stride - 1), 0);
  }
  return {declared, window};
}

Dims kernel_of(NodeContext& node, const Shape& input, const Shape& weights) {
  require(input.size() >= 3 && weights.size() == input.size(), "the weights {} do not fit the input {}",
          format_shape(weights), format_shape(input));
  Dims size = tail(weights, 2);
  require(node.integers("kernel_shape", size) == size, "kernel_shape contradicts the weights {}",
          format_shape(weights));
  return size;
}

Conv read_conv(NodeContext& node, const Shape& input, const Shape& weights) {
  return {read_padded_window(node, kernel_of(node, input, weights), input), node.integer("group", 1)};
}

}  // namespace smelt::importer
