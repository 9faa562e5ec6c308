// How a patch's middle tile is filled: by a dense convolution of its input tile, or from memory.
#pragma once

#include "kernels/device/copy.cuh"
#include "kernels/device/mma.cuh"
#include "kernels/families/patch/geometry.cuh"

namespace smelt {

/// Which of 16 pixels a row of a product stands for. The two rows that are stored together are then in other banks.
SMELT_DEVICE int pixel_of_row(int row) { return (row & 8) | (row & 1) << 2 | (row & 6) >> 1; }

template <typename Op>
SMELT_DEVICE void copy_expand_weights(const Op& op, SharedAddress to, int chunk) {
  using Expand = typename Op::Expand;
  constexpr int kPieces = Expand::kTaps * Expand::kRuns;
  block_for<32 * kPieces, Op::kThreads>([&](int i) {
    const int row = i / kPieces, piece = i % kPieces, run = piece % Expand::kRuns;
    const int channel = chunk * 32 + (Op::kIsDepthwise ? row : permuted_column(row));
    const int offset = (channel * Expand::kTaps + piece / Expand::kRuns) * Expand::kChannels + run * 8;
    copy_chunk(to + row * Expand::kRowBytes + piece * kChunkBytes,
               Chunk<typename Op::T>{op.expand_weights().first, offset,
                                     channel < Op::kChannels && run * 8 < Expand::kChannels});
  });
}

/// An input that is computed goes a pixel to a thread, which then shares its index arithmetic among the runs.
template <typename Op>
SMELT_DEVICE void copy_input_tile(const Op& op, const Patch<Op>& patch) {
  using Expand = typename Op::Expand;
  using Y = typename Op::Y;
  using X = typename Op::X;
  constexpr int kEach = Expand::kComputesInput ? Expand::kRuns : 1, kSharers = Expand::kRuns / kEach;
  // Asynchronous copies stay a loop. Unrolled, ptxas may start them only after the main loop's index arithmetic.
  constexpr bool kUnrolled = Expand::kComputesInput || Op::kChunks == 1 || !kHasAsyncCopy;
  block_for<Y::kInput * X::kInput * kSharers, Op::kThreads, kUnrolled>([&](int i) {
    const int pixel = i / kSharers;
    const int y = patch.core_top * Y::kExpandStride + pixel / X::kInput,
              x = patch.core_left * X::kExpandStride + pixel % X::kInput;
#pragma unroll
    for (int own = 0; own < kEach; ++own) {
      const int run = i % kSharers + own;
      // It is kept in L1 where a residual will read it again.
      copy_chunk<Op::kHasProject>(patch.input() + pixel * Expand::kPixelBytes + run * kChunkBytes,
                                  op.input_chunk(patch.image, y, x, run));
    }
  });
}

/// Adds the products for some tiles of 16 pixels, which share the weights' fragments.
template <typename Op, int Batch>
SMELT_DEVICE void multiply_pixels(const Patch<Op>& patch, SharedAddress weights, int first_pixel,
                                  Accumulators<32> (&sums)[Batch]) {
  using Expand = typename Op::Expand;
  using Y = typename Op::Y;
  using X = typename Op::X;
  [[maybe_unused]] constexpr int kUnroll = Expand::kUnroll;
  const int lane = lane_in_warp();
  SharedAddress rows[Batch];
#pragma unroll
  for (int i = 0; i < Batch; ++i) {
    const int pixel = minimum<int>(first_pixel + 16 * i + pixel_of_row(lane % 16), Patch<Op>::kCorePixels - 1);
    const int corner = pixel / X::kCore * (Y::kExpandStride * X::kInput) + pixel % X::kCore * X::kExpandStride;
    rows[i] = patch.input() + corner * Expand::kPixelBytes + lane / 16 * kChunkBytes;
  }
#pragma unroll kUnroll
  for (int slice = 0; slice < Expand::kTaps * Expand::kRuns / 2; ++slice) {
    const int tap = slice / (Expand::kRuns / 2);
    const int shift =
        tap / X::kExpandTaps * (Y::kExpandDilation * X::kInput) + tap % X::kExpandTaps * X::kExpandDilation;
    const int offset = shift * Expand::kPixelBytes + slice % (Expand::kRuns / 2) * 32;
    const SharedAddress columns =
        weights + (lane / 16 * 8 + lane % 8) * Expand::kRowBytes + slice * 32 + lane / 8 % 2 * kChunkBytes;
    const Fragment b[] = {ldmatrix(columns), ldmatrix(columns + 16 * Expand::kRowBytes)};
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      const Fragment pixels = ldmatrix(rows[i] + offset);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        mma<typename Op::T>(sums[i].values + 4 * j, pixels, b[j / 2].words[j % 2 * 2], b[j / 2].words[j % 2 * 2 + 1]);
      }
    }
  }
}

/// Computes a chunk of the middle values. They go to the middle tile, or without a window to memory.
template <typename Op>
SMELT_DEVICE void expand(const Op& op, const Patch<Op>& patch, SharedAddress weights, int chunk) {
  using T = typename Op::T;
  using Expand = typename Op::Expand;
  constexpr int kBatch = Expand::kBatch, kCorePixels = Patch<Op>::kCorePixels;
  [[maybe_unused]] constexpr int kUnroll = Expand::kRounds <= 2 ? 2 : 1;
  const int quarter = patch.quarter();
  f32 bias[8] = {};
  if constexpr (Expand::kHasBias) {
#pragma unroll
    for (int lane = 0; lane < 8; ++lane) {
      const int channel = Op::kIsDepthwise ? lane / 2 * 8 + quarter * 2 + lane % 2 : quarter * 8 + lane;
      bias[lane] = widen(shared_pointer<T>(weights + Expand::kBiasOffset)[channel]);
    }
  }
#pragma unroll kUnroll
  for (int round = 0; round < Expand::kRounds; ++round) {
    const int first_pixel = (round * (Op::kThreads / 32) + warp_in_block()) * kBatch * 16;
    if (first_pixel >= kCorePixels) break;
    Accumulators<32> sums[kBatch];
#pragma unroll
    for (Accumulators<32>& tile : sums) tile.set_both_rows(0, bias);
    multiply_pixels(patch, weights, first_pixel, sums);
#pragma unroll
    for (int i = 0; i < 2 * kBatch; ++i) {
      const int any_pixel = first_pixel + 8 * i + pixel_of_row(lane_in_warp() / 4),
                pixel = minimum<int>(any_pixel, kCorePixels - 1);
      const int y = patch.core_top + pixel / Op::X::kCore, x = patch.core_left + pixel % Op::X::kCore;
      f32 run[8];
      sums[i / 2].get(i % 2, 0, run);
      op.finish_expand(run, patch.image, y, x, chunk, quarter);
      if (any_pixel >= kCorePixels || !patch.is_in_tile(y, x)) continue;
      if constexpr (Op::kHasWindow) {
        store_shared(patch.middle(y, x) + quarter * kChunkBytes, pack_pairs<T>(run));
      } else if (patch.has_run(chunk)) {
        op.store(run, patch.image, y, x, chunk, quarter);
      }
    }
  }
}

/// Brings a chunk of the middle values from memory to their tile, through registers, where it is interleaved.
template <typename Op>
SMELT_DEVICE void load_middle_tile(const Op& op, const Patch<Op>& patch, int chunk) {
  constexpr int kCorePixels = Patch<Op>::kCorePixels, kPasses = ceil_div(kCorePixels * 4, Op::kThreads);
  const auto each_pass = [&](auto visit) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int any_pixel = (pass * Op::kThreads + thread_in_block()) / 4,
                pixel = minimum<int>(any_pixel, kCorePixels - 1);
      visit(pass, any_pixel < kCorePixels, patch.core_top + pixel / Op::X::kCore,
            patch.core_left + pixel % Op::X::kCore);
    }
  };
  Words runs[kPasses];
  each_pass([&](int pass, bool /*exists*/, int y, int x) {
    const auto from = op.middle_chunk(patch.image, y, x, chunk, patch.quarter());
    runs[pass] = from.exists ? load_vector<4>(reinterpret_cast<const u32*>(from.tensor + from.offset)) : Words{};
  });
  each_pass([&](int pass, bool exists, int y, int x) {
    if (!exists || !patch.is_in_tile(y, x)) return;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair)
      shared_pointer<u32>(patch.middle(y, x))[4 * pair + patch.quarter()] = runs[pass][pair];
  });
}

}  // namespace smelt
