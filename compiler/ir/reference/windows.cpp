// Convolution and pooling. Both look up where each tap of a tile of output positions meets the input.

#include <algorithm>

#include "compiler/ir/reference/folds.h"
#include "compiler/ir/reference/gemm.h"
#include "compiler/ir/reference/kernels.h"
#include "compiler/ir/reference/lanes.h"

namespace smelt::reference {
namespace {

constexpr int64_t kOutside = -1;

Shape spatial(const Tensor& tensor) { return {tensor.shape().begin() + 2, tensor.shape().end()}; }

/// How many output positions to take at once, so that `rows` entries for each of them stay in the cache.
int64_t tile_for(int64_t rows) { return std::clamp<int64_t>((1 << 19) / (rows + 1), 8, 512); }

/// A [taps, count] table for the output positions from `first` on: the row-major position that each tap reads within
/// one channel of the input, or kOutside.
Dims tap_table(const Window& window, bool transposed, const Shape& input, const Shape& output, int64_t first,
               int64_t count) {
  const Dims output_strides = row_major_strides(output);
  Dims table(count);
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t size = window.size[axis];
    const int64_t stride = window.strides[axis];
    Dims refined(table.size() * size);
    for (int64_t column = 0; column < count; ++column) {
      const int64_t position = (first + column) / output_strides[axis] % output[axis];
      for (int64_t tap = 0; tap < size; ++tap) {
        const int64_t shift = tap * window.dilations[axis] - window.pads_begin[axis];
        const int64_t source = transposed ? (position - shift) / stride : position * stride + shift;
        const bool meets = source >= 0 && source < input[axis] && (!transposed || source * stride + shift == position);
        for (int64_t outer = 0; outer * count < std::ssize(table); ++outer) {
          const int64_t so_far = table[outer * count + column];
          refined[(outer * size + tap) * count + column] =
              meets && so_far != kOutside ? so_far * input[axis] + source : kOutside;
        }
      }
    }
    table = std::move(refined);
  }
  return table;
}

/// The weights as [K, C / groups, taps], whichever way the convolution goes.
Tensor filters_of(const Conv& conv, const Tensor& weights) {
  if (!conv.transposed) return weights;
  const Shape& shape = weights.shape();
  return transposed(weights.reshaped({conv.groups, shape[0] / conv.groups, shape[1], element_count(conv.window.size)}),
                    {0, 2, 1, 3});
}

/// im2col: one row of `table.size()` taps for each of `channels` planes.
template <typename T>
void unfold(const T* planes, int64_t channels, int64_t plane_size, const Dims& table, T* columns) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    const T* plane = planes + channel * plane_size;
    for (const int64_t source : table) *columns++ = source == kOutside ? T{} : plane[source];
  }
}

template <typename T>
void convolve(const Conv& conv, Call& call) {
  const Tensor& x = call.inputs[0];
  Tensor& y = call.results[0];
  const Tensor filters = filters_of(conv, call.inputs[1]);
  const int64_t channels = x.shape()[1] / conv.groups;
  const int64_t features = y.shape()[1] / conv.groups;
  const int64_t depth = channels * element_count(conv.window.size);
  const int64_t x_plane = element_count(spatial(x));
  const int64_t y_plane = element_count(spatial(y));
  const double position_cost = static_cast<double>(y.shape()[0]) * y.shape()[1] * depth;

  for_each_tile(y_plane, tile_for(depth), position_cost, [&](int64_t first, int64_t count) {
    const Dims table = tap_table(conv.window, conv.transposed, spatial(x), spatial(y), first, count);
    std::vector<T> columns(depth * count);
    for (int64_t part = 0; part < y.shape()[0] * conv.groups; ++part) {
      const int64_t first_feature = part % conv.groups * features;
      T* result = y.data<T>() + part * features * y_plane + first;
      unfold(x.data<T>() + part * channels * x_plane, channels, x_plane, table, columns.data());
      gemm<T>(features, count, depth, {filters.data<T>() + first_feature * depth, depth}, {columns.data(), count},
              {result, y_plane});
      for (int64_t feature = 0; feature < features && call.inputs.size() == 3; ++feature) {
        const T bias = call.inputs[2].data<T>()[first_feature + feature];
        for (int64_t i = 0; i < count; ++i) result[feature * y_plane + i] += bias;
      }
    }
  });
}

template <typename T>
void pool_planes(const Pool& pool, Call& call) {
  const Tensor& x = call.inputs[0];
  Tensor& y = call.results[0];
  const int64_t planes = x.shape()[0] * x.shape()[1];
  const int64_t taps = element_count(pool.window.size);
  const int64_t x_plane = element_count(spatial(x));
  const int64_t y_plane = element_count(spatial(y));
  const Fold<T> nothing(pool.combiner, call.stored_type);

  for_each_tile(y_plane, tile_for(taps), 4.0 * planes * taps, [&](int64_t first, int64_t count) {
    const Dims table = tap_table(pool.window, false, spatial(x), spatial(y), first, count);
    for (int64_t plane = 0; plane < planes; ++plane) {
      const T* values = x.data<T>() + plane * x_plane;
      for (int64_t column = 0; column < count; ++column) {
        Fold<T> fold = nothing;
        for (int64_t tap = 0; tap < taps; ++tap) {
          if (const int64_t source = table[tap * count + column]; source != kOutside) fold.add(values[source], tap);
        }
        fold.store(y, plane * y_plane + first + column);
      }
    }
  });
}

}  // namespace

void compute(const Conv& conv, Call& call) {
  with_wrapping_lane(call.stored_type, [&]<typename T>(T) { convolve<T>(conv, call); });
}

void compute(const Pool& pool, Call& call) {
  with_lane(call.stored_type, [&]<typename T>(T) { pool_planes<T>(pool, call); });
}

}  // namespace smelt::reference
