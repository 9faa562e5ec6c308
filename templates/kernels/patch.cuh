// The middle tile of patch.inja: 32 channels of each pixel of a patch, in shared memory.
//
// A thread finishes a run of eight adjacent channels, which are the pairs that the tensor cores deal it from four
// groups of eight. So for a depthwise convolution the channels are stored *dealt*: pair j of run t lies at pair t of
// group j.
#pragma once

#include "fragments.cuh"

namespace smelt {

/// The padding spreads eight pixels over all the banks.
constexpr int kPixelBytes = 80;

using Run = Vector<u32, 4>;

SMELT_DEVICE Run load_run(SharedAddress from) { return load_vector<4>(shared_pointer<u32>(from)); }
SMELT_DEVICE void store_run(SharedAddress to, Run run) { store_vector(shared_pointer<u32>(to), run); }

/// Which of 16 pixels a row of a product stands for. The two rows that are stored together are then in other banks.
SMELT_DEVICE int pixel_of_row(int row) { return (row & 8) | (row & 1) << 2 | (row & 6) >> 1; }

/// Calls visit(i) for i below `Count`, with the block's threads taking turns.
template <int Count, int Threads, typename Visit>
SMELT_DEVICE void share_out(Visit visit) {
  constexpr int kUnrolled = Count <= 12 * Threads ? 12 : 4;
#pragma unroll kUnrolled
  for (int first = 0; first < Count; first += Threads) {
    if (Count % Threads == 0 || first + thread_in_block() < Count) visit(first + thread_in_block());
  }
}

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

  /// Adds one tap of a depthwise convolution, as four products with diagonal matrices. `pixel` is this lane's row for
  /// load_matrices, and `weights` comes from `diagonal`.
  template <typename T>
  SMELT_DEVICE void add_tap(SharedAddress pixel, Run weights) {
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const Fragment groups = load_matrices<false>(pixel + 32 * pair);
      shallow_product<T>(values + 8 * pair, groups.words[0], groups.words[1], weights[2 * pair]);
      shallow_product<T>(values + 8 * pair + 4, groups.words[2], groups.words[3], weights[2 * pair + 1]);
    }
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
