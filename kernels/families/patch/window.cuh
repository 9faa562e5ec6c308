// What slides over a patch's middle tile: a max pool, or a depthwise convolution.
#pragma once

#include "kernels/families/patch/depthwise.cuh"
#include "kernels/families/patch/geometry.cuh"

namespace smelt {

/// The larger of each pair's halves, or NaN.
template <typename T>
SMELT_DEVICE u32 larger_pair(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsBf16<T>) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  if constexpr (!kIsBf16<T>) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  return pack_pair<T>(maximum(half_of<T>(a, 0), half_of<T>(b, 0)), maximum(half_of<T>(a, 1), half_of<T>(b, 1)));
#endif
}

/// Applies the window's epilogue to a run, and stores it unless a projection follows.
template <typename Op>
SMELT_DEVICE void finish_window(const Op& op, const Patch<Op>& patch, f32* run, int place, int row, int chunk) {
  patch.locate(place, row, [&](bool exists, int y, int x) {
    op.finish_window(run, patch.image, y, x, chunk, patch.quarter());
    if constexpr (!Op::kHasProject) {
      if (exists && patch.has_run(chunk)) op.store(run, patch.image, y, x, chunk, patch.quarter());
    }
  });
}

template <typename Op>
SMELT_DEVICE void max_pool(const Op& op, const Patch<Op>& patch, int chunk) {
  using T = typename Op::T;
  using Y = typename Op::Y;
  using X = typename Op::X;
  block_for<Patch<Op>::kPlaces * 4, Op::kThreads>([&](int i) {
    const SharedAddress corner = patch.window(i / 4) + patch.quarter() * kChunkBytes;
    Words largest = load_shared(corner);
#pragma unroll
    for (int tap = 1; tap < Y::kTaps * X::kTaps; ++tap) {
      const Words other =
          load_shared(corner + patch.offset_in_tile(tap / X::kTaps * Y::kDilation, tap % X::kTaps * X::kDilation));
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) largest[pair] = larger_pair<T>(largest[pair], other[pair]);
    }
    f32 run[8];
    unpack_pairs<T>(largest, run);
    finish_window(op, patch, run, i / 4, 0, chunk);
  });
}

/// A warp takes 16 places. `results` gets this thread's two runs in each row of their strips.
template <typename Op>
SMELT_DEVICE void depthwise(const Op& op, const Patch<Op>& patch, SharedAddress weights, int chunk,
                            Words (&results)[2 * Op::kTiles]) {
  using T = typename Op::T;
  using Y = typename Op::Y;
  using X = typename Op::X;
  using Window = typename Op::Window;
  f32 bias[8] = {};
  if constexpr (Window::kHasBias) {
#pragma unroll
    for (int lane = 0; lane < 8; ++lane)
      bias[lane] = widen(shared_pointer<T>(weights + Window::kBiasOffset)[patch.quarter() * 8 + lane]);
  }
  Accumulators<32> sums[Op::kTiles];
#pragma unroll
  for (Accumulators<32>& tile : sums) tile.set_both_rows(0, bias);
  add_depthwise<T, Y::kTaps, X::kTaps, Y::kStride, Y::kDilation, Op::kMiddleRowBytes>(
      sums, patch.window(minimum<int>(16 * warp_in_block() + lane_in_warp() % 16, Patch<Op>::kPlaces - 1)),
      weights + Window::kWeightsOffset, [](int column) { return Patch<Op>::offset_in_tile(0, column * X::kDilation); });
#pragma unroll
  for (int i = 0; i < 2 * Op::kTiles; ++i) {
    f32 run[8];
    sums[i / 2].get(i % 2, 0, run);
    finish_window(op, patch, run, patch.own_place(i % 2), i / 2, chunk);
    results[i] = pack_pairs<T>(run);
  }
}

}  // namespace smelt
