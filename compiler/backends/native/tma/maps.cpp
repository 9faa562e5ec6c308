#include "compiler/backends/native/tma/maps.h"

#include <algorithm>

#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

/// The limits of a tensor map.
constexpr int kLargestRank = 5;
constexpr int64_t kLargestWindowStep = 8;
/// The range of a window's corners, by the number of spatial axes. Its taps may reach twice as far.
constexpr int64_t kLargestCorner[] = {0, 32767, 127, 15};
/// Some drivers make faulty maps with windows for a smaller tensor.
constexpr int64_t kLeastWindowedBytes = int64_t{128} << 10;

TensorLayout start_layout(const Product& product, ValueId id, int rank, int64_t row_bytes) {
  TensorLayout layout{product.task.operand_of(id), static_cast<int>(size_of(product.type)), rank};
  layout.box[0] = row_bytes / layout.element_bytes;
  return layout;
}

/// For an input whose rows are the result's, and evenly spaced.
std::optional<TensorLayout> matrix_layout(const Product& product, const Product::Term& term, int64_t row_bytes,
                                          int64_t rows) {
  const Value& x = product.task.graph[term.node.inputs[0]];
  const Conv* conv = term.node.as<Conv>();
  if (conv != nullptr && !is_pointwise(*conv)) return std::nullopt;
  int64_t stride = 0;
  int64_t count = 1;
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    if (axis == product.inner || x.shape[axis] == 1) continue;
    if (count == 1) stride = x.layout->strides[axis];
    if (x.layout->strides[axis] != stride * count) return std::nullopt;
    count *= x.shape[axis];
  }
  if (stride < x.shape[product.inner] || stride > kLargestMapStride) return std::nullopt;
  TensorLayout layout = start_layout(product, term.node.inputs[0], 2, row_bytes);
  std::ranges::copy(Dims{x.shape[product.inner], count}, layout.extents);
  layout.strides[0] = stride * layout.element_bytes;
  layout.box[1] = rows;
  return layout;
}

/// A Conv's input with the axes of its channels, of its space from the last to the first, and of its batch. Any that
/// are left over have extent 1.
std::optional<TensorLayout> image_layout(const Product& product, const Product::Term& term, int rank,
                                         int64_t row_bytes) {
  const Value& x = product.task.graph[term.node.inputs[0]];
  if (x.rank() > kLargestRank) return std::nullopt;
  TensorLayout layout = start_layout(product, term.node.inputs[0], rank, row_bytes);
  layout.extents[0] = x.shape[1];
  int64_t least_stride = x.shape[1];
  for (int64_t place = 1; place < rank; ++place) {
    const int64_t axis = place < x.rank() - 1 ? x.rank() - place : 0;
    const int64_t extent = place < x.rank() ? x.shape[axis] : 1;
    const int64_t stride = extent > 1 ? x.layout->strides[axis] : least_stride;
    if (stride < least_stride || stride > kLargestMapStride || extent > kLargestExtent) return std::nullopt;
    least_stride = stride * extent;
    layout.extents[place] = extent;
    layout.strides[place - 1] = stride * layout.element_bytes;
  }
  return layout;
}

std::optional<TensorLayout> windows_layout(const Product& product, const Product::Term& term, int64_t row_bytes,
                                           int64_t rows) {
  const Value& x = product.task.graph[term.node.inputs[0]];
  const Conv* conv = term.node.as<Conv>();
  // A tap's last step is filled up with zeros, which must not be most of the work.
  if (conv == nullptr || x.byte_size() < kLeastWindowedBytes ||
      3 * term.channels < 2 * round_up(term.channels, row_bytes / size_of(product.type)))
    return std::nullopt;
  std::optional<TensorLayout> layout = image_layout(product, term, static_cast<int>(x.rank()), row_bytes);
  if (!layout) return std::nullopt;
  layout->has_windows = true;
  layout->box[1] = rows;
  const Window& window = conv->window;
  const int64_t spatial = x.rank() - 2;
  for (int64_t place = 1; place <= spatial; ++place) {
    const int64_t axis = spatial - place;
    const int64_t first = -window.pads_begin[axis];
    const int64_t last = window.pads_end[axis] - (window.reach(axis) - 1);
    if (std::max({std::abs(first), std::abs(last), window.reach(axis) / 2}) > kLargestCorner[spatial] ||
        window.strides[axis] > kLargestWindowStep)
      return std::nullopt;
    layout->steps[place] = window.strides[axis];
    layout->first[place - 1] = static_cast<int>(first);
    layout->last[place - 1] = static_cast<int>(last);
  }
  return layout;
}

}  // namespace

TensorLayout weights_layout(const Product& product, const Product::Term& term, int64_t row_bytes, int64_t columns) {
  const int64_t k = term.channels * term.taps;
  const int64_t all_columns = product.groups * product.columns;
  TensorLayout layout = start_layout(product, term.node.inputs[1], kLargestRank, row_bytes);
  const bool in_sets = has_whole_sets(product);
  std::ranges::copy(Dims{k, 2, in_sets ? 4 : all_columns / kRun, 4, in_sets ? all_columns / kColumnSet : 1},
                    layout.extents);
  std::ranges::transform(Dims{1, 8, 2, kColumnSet}, layout.strides,
                         [&](int64_t rows) { return rows * k * layout.element_bytes; });
  std::ranges::copy(Dims{2, 4, 4, columns / kColumnSet}, layout.box + 1);
  return layout;
}

TensorLayout unpermuted_layout(const Product& product, const Product::Term& term, int64_t row_bytes, int64_t columns) {
  TensorLayout layout = start_layout(product, term.node.inputs[1], 2, row_bytes);
  std::ranges::copy(Dims{term.channels * term.taps, product.columns}, layout.extents);
  layout.strides[0] = term.channels * term.taps * layout.element_bytes;
  layout.box[1] = columns;
  return layout;
}

std::optional<TensorLayout> rows_layout(const Product& product, const Product::Term& term, int64_t row_bytes,
                                        int64_t rows) {
  const std::optional<TensorLayout> matrix = matrix_layout(product, term, row_bytes, rows);
  return matrix ? matrix : windows_layout(product, term, row_bytes, rows);
}

std::optional<TensorLayout> patch_layout(const Product& product, int64_t row_bytes, const Dims& patch) {
  std::optional<TensorLayout> layout = image_layout(product, product.terms.front(), kLargestRank, row_bytes);
  if (layout) std::ranges::copy(Dims{patch[1], patch[0], 1, 1}, layout->box + 1);
  return layout;
}

}  // namespace smelt::native
