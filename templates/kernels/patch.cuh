// The middle tile of patch.inja: 32 channels of each pixel of a patch, in shared memory.
//
// A thread finishes a run of eight adjacent channels, which are the pairs that the tensor cores deal it from four
// groups of eight. So for a depthwise convolution the channels are stored *dealt*: pair j of run t lies at pair t of
// group j.
#pragma once

#include "runs.cuh"

namespace smelt {

/// The padding spreads eight pixels over all the banks.
constexpr int kPixelBytes = 80;

/// Which of 16 pixels a row of a product stands for. The two rows that are stored together are then in other banks.
SMELT_DEVICE int pixel_of_row(int row) { return (row & 8) | (row & 1) << 2 | (row & 6) >> 1; }

/// The totals of 16 pixels by 32 channels, spread over a warp. A thread has two pixels, `half` 0 and 1.
struct PatchTotals {
  f32 values[16];

  SMELT_DEVICE void start(const f32 (&bias)[8]) {
#pragma unroll
    for (int i = 0; i < 16; ++i) values[i] = bias[i / 4 * 2 + i % 2];
  }

  SMELT_DEVICE void get(int half, f32 (&run)[8]) const {
#pragma unroll
    for (int lane = 0; lane < 8; ++lane) run[lane] = values[lane / 2 * 4 + 2 * half + lane % 2];
  }
};

/// This thread's part of the four diagonal matrices of a tap's 32 weights.
SMELT_DEVICE Run diagonal(SharedAddress weights) {
  const int member = thread_in_block() % 32;
  const u32 mask = member / 8 == member % 4 ? 0xffffU << member / 4 % 2 * 16 : 0;
  Run run = load_run(weights + member % 4 * 16);
#pragma unroll
  for (int word = 0; word < 4; ++word) run[word] &= mask;
  return run;
}

/// Adds a depthwise convolution to `Tiles` tiles, each a row of results below the one before, so that they share most
/// of their input rows. A tap is a product with a diagonal matrix, and two taps side by side are one of twice the
/// depth.
///
/// `window` is the corner of the window of pixel `member % 16` in the first tile, and `offset_of(column)` leads along
/// it.
template <typename T, int Rows, int Columns, int Stride, int Dilation, int RowBytes, int Tiles, typename Offset>
SMELT_DEVICE void add_depthwise(PatchTotals (&sums)[Tiles], SharedAddress window, SharedAddress weights,
                                Offset offset_of) {
  const bool is_upper_half = thread_in_block() % 32 >= 16;
#pragma unroll
  for (int column = 0; column < Columns; column += 2) {
    const bool has_pair = column + 1 < Columns;
    const SharedAddress first = window + (!is_upper_half ? offset_of(column)
                                          : has_pair     ? offset_of(column + 1)
                                                         : offset_of(column) + 16);
    Run taps[Rows][2];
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
        const Fragment x = load_matrices<false>(first + row * RowBytes + 16 * group);
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
          if (tap_of(tile) < 0) continue;
          const Run(&tap)[2] = taps[tap_of(tile)];
          f32* totals = sums[tile].values + 4 * group;
          if (has_pair) {
            warp_product<T>(totals, x, tap[0][group], tap[1][group]);
          } else {
            shallow_product<T>(totals, x.words[0], x.words[1], tap[0][group]);
            shallow_product<T>(totals + 4, x.words[2], x.words[3], tap[0][group + 1]);
          }
        }
      }
    }
  }
}

/// The larger of each pair's halves, or NaN.
template <typename T>
SMELT_DEVICE u32 larger_pair(u32 a, u32 b) {
#ifdef __CUDACC__
  if constexpr (kIsBf16<T>) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  if constexpr (!kIsBf16<T>) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  return pack_pair<T>(maximum(half_of<T>(a, 0), half_of<T>(b, 0)), maximum(half_of<T>(a, 1), half_of<T>(b, 1)));
#endif
}

}  // namespace smelt
