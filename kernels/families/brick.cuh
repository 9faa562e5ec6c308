// Direct convolution with few output channels, on the tensor cores. A block copies a brick of the input, with its halo,
// and the weights of its columns to shared memory, `kRuns` runs of eight channels at a time. Both lie there as one
// plane for each run, so 16 pixels in a line are free of bank conflicts wherever they start. An image is a volume of
// depth 1.
#pragma once

#include "kernels/device/copy.cuh"
#include "kernels/device/epilogue.cuh"
#include "kernels/device/mma.cuh"

namespace smelt {

template <typename Op>
class Brick {
 public:
  SMELT_DEVICE explicit Brick(const Op& op) : op_(op) {}

  /// The columns are in such an order that each thread's accumulators are adjacent ones.
  SMELT_DEVICE void copy_weights(int first_run) const {
    block_for<Z::kTaps * Y::kTaps * X::kTaps * kColumns * kRuns, Op::kThreads>([&](int i) {
      const int run = i % kRuns, row = i / kRuns % kColumns, tap = i / (kRuns * kColumns);
      const int column = slice_ * kColumns + row % 8 / 2 * kLanes + row / 8 * 2 + row % 2;
      copy_chunk(weights_ + run * Op::kWeightsPlane + i / kRuns * kChunkBytes,
                 op_.weight_chunk(column, tap, first_run + run));
    });
  }

  SMELT_DEVICE void copy_input(int first_run) const {
    block_for<Z::kInput * Y::kInput * X::kInput * kRuns, Op::kThreads>([&](int i) {
      const int run = i % kRuns, pixel = i / kRuns;
      const int z = front_ + pixel / (Y::kInput * X::kInput), y = top_ + pixel / X::kInput % Y::kInput;
      copy_chunk(inputs_ + run * Op::kInputPlane + pixel * kChunkBytes,
                 op_.input_chunk(image_, z, y, left_ + pixel % X::kInput, first_run + run));
    });
  }

  /// A warp takes `kRows` lines, one below the other, and each line that it loads serves every tap above and below.
  SMELT_DEVICE void multiply() {
    [[maybe_unused]] constexpr int kUnroll = Op::kUnroll;
    const int lane = lane_in_warp();
    const SharedAddress inputs = inputs_ + lane / 16 * Op::kInputPlane +
                                 ((layer() * Y::kInput + first_row()) * X::kInput + lane % 16) * kChunkBytes;
    const SharedAddress weights =
        weights_ + lane / 8 % 2 * Op::kWeightsPlane + (lane / 16 * 8 + lane % 8) * kChunkBytes;
#pragma unroll kUnroll
    for (int turn = 0; turn < Z::kTaps * X::kTaps * kRuns / 2; ++turn) {
      const int run = turn % (kRuns / 2) * 2, tap_x = turn / (kRuns / 2) % X::kTaps,
                tap_z = turn / (kRuns / 2 * X::kTaps);
      Fragment taps[Y::kTaps][kColumns / 16];
#pragma unroll
      for (int i = 0; i < Y::kTaps * kColumns / 16; ++i) {
        const int tap_y = i / (kColumns / 16), part = i % (kColumns / 16),
                  tap = (tap_z * Y::kTaps + tap_y) * X::kTaps + tap_x;
        taps[tap_y][part] = ldmatrix(weights + run * Op::kWeightsPlane + (tap * kColumns + part * 16) * kChunkBytes);
      }
#pragma unroll
      for (int line = 0; line < kRows + (Y::kTaps - 1) * Y::kDilation; ++line) {
        const int pixel = (tap_z * Z::kDilation * Y::kInput + line) * X::kInput + tap_x * X::kDilation;
        const Fragment pixels = ldmatrix(inputs + run * Op::kInputPlane + pixel * kChunkBytes);
#pragma unroll
        for (int i = 0; i < Y::kTaps * kColumns / 8; ++i) {
          const int tap_y = i / (kColumns / 8), group = i % (kColumns / 8), row = line - tap_y * Y::kDilation;
          const u32* b = taps[tap_y][group / 2].words + group % 2 * 2;
          if (row >= 0 && row < kRows) mma<typename Op::T>(sums_[row].values + 4 * group, pixels, b[0], b[1]);
        }
      }
    }
  }

  SMELT_DEVICE void store() {
    constexpr int kEach = kColumns / 16;
    const int lane = lane_in_warp();
    store_runs<kRows * kEach>(
        op_,
        [&](int slot, auto visit) {
          const int z = front_ + layer(), y = top_ + first_row() + slot / kEach;
          const int x = left_ + (kEach == 1 ? lane : slot) % 2 * 8 + lane / 4;
          const int run = (slice_ * kColumns + lane % 4 * kLanes) / 8;
          visit(z < Z::kResults && y < Y::kResults && x < X::kResults && run < Op::kResultRuns, image_,
                minimum<int>(z, Z::kResults - 1), minimum<int>(y, Y::kResults - 1), minimum<int>(x, X::kResults - 1),
                minimum<int>(run, Op::kResultRuns - 1));
        },
        [&](int slot, f32* x, auto... position) {
          if constexpr (kEach == 1) trade_halves(sums_[slot], x);
          if constexpr (kEach == 2) sums_[slot / 2].get(slot % 2, 0, x);
          op_.finish(x, position...);
        });
  }

 private:
  using Z = typename Op::Z;
  using Y = typename Op::Y;
  using X = typename Op::X;
  static constexpr int kRows = Op::kRows, kColumns = Op::kColumns, kLanes = kColumns / 4, kRuns = Op::kRuns;

  SMELT_DEVICE static int layer() { return warp_in_block() / (Y::kSize / kRows); }
  SMELT_DEVICE static int first_row() { return warp_in_block() % (Y::kSize / kRows) * kRows; }

  /// Of 16 columns a thread has half a run for two pixels. Trading with its neighbour gives it a whole run for one.
  SMELT_DEVICE static void trade_halves(Accumulators<16>& sums, f32* x) {
    const bool is_odd = lane_in_warp() % 2 == 1;
#pragma unroll
    for (int lane = 0; lane < 4; ++lane) {
      const f32 first = sums.at(0, 0, lane), second = sums.at(1, 0, lane),
                traded = shuffle_xor(is_odd ? first : second, 1);
      x[lane] = is_odd ? traded : first;
      x[4 + lane] = is_odd ? second : traded;
    }
  }

  const Op& op_;
  const int slice_ = block_in_grid() % Op::kSlices, number_ = block_in_grid() / Op::kSlices;
  const int left_ = number_ % X::kBricks * X::kSize, top_ = number_ / X::kBricks % Y::kBricks * Y::kSize;
  const int front_ = number_ / (X::kBricks * Y::kBricks) % Z::kBricks * Z::kSize;
  const int image_ = number_ / (X::kBricks * Y::kBricks * Z::kBricks);
  const SharedAddress inputs_ = shared_memory(), weights_ = inputs_ + kRuns * Op::kInputPlane;
  Accumulators<kColumns> sums_[kRows] = {};
};

/// Op has `weight_chunk(column, tap, run)`, `input_chunk(image, z, y, x, run)`, which counts from the start of the
/// padding, and `finish` and `store` as (x, image, z, y, x, run).
template <typename Op>
SMELT_DEVICE void brick_kernel(const Op& op) {
  Brick<Op> brick(op);
  const auto add_step = [&](int first_run) {
    brick.copy_input(first_run);
    commit_copies();
    wait_for_copies<0>();
    brick.multiply();
  };
  brick.copy_weights(0);
  wait_for_inputs();
  if constexpr (Op::kSteps == 1) {
    add_step(0);
  } else {
    // The other blocks on the multiprocessor multiply while this one waits.
#pragma unroll 1
    for (int step = 0; step < Op::kSteps; ++step) {
      add_step(step * Op::kRuns);
      if (step + 1 == Op::kSteps) break;
      sync_block();
      brick.copy_weights((step + 1) * Op::kRuns);
    }
  }
  brick.store();
}

}  // namespace smelt
