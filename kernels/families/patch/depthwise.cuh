// A depthwise convolution on the tensor cores, as products with diagonal matrices.
#pragma once

#include "kernels/device/mma.cuh"

namespace smelt {

/// This thread's part of the four diagonal matrices of a tap's 32 weights.
SMELT_DEVICE Words diagonal(SharedAddress weights) {
  const int lane = lane_in_warp();
  const u32 mask = lane / 8 == lane % 4 ? 0xffffU << lane / 4 % 2 * 16 : 0;
  Words run = load_shared(weights + lane % 4 * 16);
#pragma unroll
  for (int word = 0; word < 4; ++word) run[word] &= mask;
  return run;
}

/// Adds a depthwise convolution to `Tiles` tiles, each a row of results below the one before, so that they share most
/// of their input rows. A tap is a product with a diagonal matrix, and two taps side by side are one with twice the
/// K.
///
/// `window` is the corner of the window of pixel `lane % 16` in the first tile, and `offset_of(column)` leads along
/// it.
template <typename T, int Rows, int Columns, int Stride, int Dilation, int RowBytes, int Tiles, typename Offset>
SMELT_DEVICE void add_depthwise(Accumulators<32> (&sums)[Tiles], SharedAddress window, SharedAddress weights,
                                Offset offset_of) {
  const bool is_upper_half = lane_in_warp() >= 16;
#pragma unroll
  for (int column = 0; column < Columns; column += 2) {
    const bool has_pair = column + 1 < Columns;
    const SharedAddress first = window + (!is_upper_half ? offset_of(column)
                                          : has_pair     ? offset_of(column + 1)
                                                         : offset_of(column) + 16);
    Words taps[Rows][2];
#pragma unroll
    for (int row = 0; row <= (Tiles - 1) * Stride + (Rows - 1) * Dilation; ++row) {
      if (row % Dilation == 0 && row / Dilation < Rows) {
        taps[row / Dilation][0] = diagonal(weights + (row / Dilation * Columns + column) * 64);
        if (has_pair) taps[row / Dilation][1] = diagonal(weights + (row / Dilation * Columns + column + 1) * 64);
      }
      const auto tap_of = [&](int tile) {
        const int below = row - tile * Stride;
        return below >= 0 && below % Dilation == 0 && below / Dilation < Rows ? below / Dilation : -1;
      };
      bool is_read = false;
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile) is_read = is_read || tap_of(tile) >= 0;
#pragma unroll
      for (int group = 0; group < 4; ++group) {
        if (!is_read || (!has_pair && group % 2 == 1)) continue;
        const Fragment x = ldmatrix(first + row * RowBytes + 16 * group);
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
          if (tap_of(tile) < 0) continue;
          const Words(&tap)[2] = taps[tap_of(tile)];
          f32* d = sums[tile].values + 4 * group;
          if (has_pair) {
            mma<T>(d, x, tap[0][group], tap[1][group]);
          } else {
            mma_k8<T>(d, x.words[0], x.words[1], tap[0][group]);
            mma_k8<T>(d + 4, x.words[2], x.words[3], tap[0][group + 1]);
          }
        }
      }
    }
  }
}

}  // namespace smelt
