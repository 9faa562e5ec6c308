// Squeeze-and-excite in one launch. A cluster takes one image, and each of its blocks a slice of the channels: it sums
// them over the image, gives its part of the first layer's products to all blocks, and then has all that its slice of
// the second layer needs.
#pragma once

#include "kernels/device/cluster.cuh"
#include "kernels/device/epilogue.cuh"
#include "kernels/device/team.cuh"

namespace smelt {

/// A thread has three parts to play: in a run of channels at some pixels, in one channel, and in one hidden unit.
template <typename Op>
class Excitation {
 public:
  /// Loads the weights, so it may come before wait_for_inputs.
  SMELT_DEVICE explicit Excitation(const Op& op) : op_(op) {
    if constexpr (Op::kSplit > 1) expect_async_stores(barrier(), 4 * Op::kSplit * kUnits);
#pragma unroll
    for (int pass = 0; pass < Op::kFirstPasses; ++pass) {
      const int run = minimum<int>(first_run_ + pass * UnitTeam::kSize + UnitTeam::member(), kAllRuns - 1);
      first_weights_[pass] = load_vector<8>(op.first_weights().first + unit_ * Op::kChannels + 8 * run);
    }
#pragma unroll
    for (int pass = 0; pass < Op::kSecondPasses; ++pass) {
      const int run = minimum<int>(pass * ChannelTeam::kSize + ChannelTeam::member(), kUnits / 8 - 1);
      second_weights_[pass] = load_vector<8>(op.second_weights().first + channel_ * kUnits + 8 * run);
    }
    first_bias_ = op.first_bias(unit_);
    second_bias_ = op.second_bias(channel_);
    if constexpr (Op::kSplit > 1) cluster_wait();
  }

  SMELT_DEVICE void squeeze() {
    Vector<f32, 8> sums = {};
#pragma unroll 8
    for (int first = 0; first < Op::kSummed; first += kSharers) {
      const int term = minimum<int>(first + sharer_, Op::kSummed - 1);
      f32 x[8];
      op_.read(x, image_, term, run_);
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) sums[lane] += term == first + sharer_ ? x[lane] : 0;
    }
    store_vector(shares_ + 8 * thread_in_block(), sums);
    sync_block();
    constexpr int kBusySharers = kSharers < Op::kSummed ? kSharers : Op::kSummed;
    Sum<f32> sum[1];
#pragma unroll 8
    for (int i = ChannelTeam::member(); i < kBusySharers && has_channel(); i += ChannelTeam::kSize) {
      sum[0].value += shares_[i * kSlice + own_channel_];
    }
    ChannelTeam::merge(sum);
    if (has_channel() && ChannelTeam::member() == 0)
      per_channel_[own_channel_] = op_.pooled(sum[0].value, image_, channel_);
    sync_block();
  }

  SMELT_DEVICE void first_layer() {
    Sum<f32> sum[1];
#pragma unroll
    for (int pass = 0; pass < Op::kFirstPasses; ++pass) {
      const int i = pass * UnitTeam::kSize + UnitTeam::member();
      if (i < Op::kRuns && first_run_ + i < kAllRuns) sum[0].value += dot(first_weights_[pass], per_channel_ + 8 * i);
    }
    UnitTeam::merge(sum);
    if constexpr (Op::kSplit > 1) sum[0].value = all_reduce(sum[0].value);
    if (has_unit() && UnitTeam::member() == 0) hidden_[unit_] = op_.hidden(sum[0].value + first_bias_, image_, unit_);
    sync_block();
  }

  SMELT_DEVICE void second_layer() {
    Sum<f32> sum[1];
#pragma unroll
    for (int pass = 0; pass < Op::kSecondPasses; ++pass) {
      const int i = pass * ChannelTeam::kSize + ChannelTeam::member();
      if (i < kUnits / 8) sum[0].value += dot(second_weights_[pass], hidden_ + 8 * i);
    }
    ChannelTeam::merge(sum);
    if (!has_channel() || ChannelTeam::member() != 0) return;
    const f32 gate = op_.gate(sum[0].value + second_bias_, image_, channel_);
    if constexpr (Op::kScales) per_channel_[own_channel_] = gate;
    if constexpr (!Op::kScales) op_.store(gate, image_, channel_);
  }

  SMELT_DEVICE void scale() {
    sync_block();
    const int own_run = thread_in_block() % Op::kRuns;
    if (sharer_ >= kSharers || run_ != first_run_ + own_run) return;
    const Vector<f32, 8> gates = load_vector<8>(per_channel_ + own_run * 8);
#pragma unroll 1
    for (int first = sharer_; first < Op::kPixels; first += Op::kBatch * kSharers) {
      store_runs<Op::kBatch>(
          op_,
          [&](int slot, auto visit) {
            const int pixel = first + slot * kSharers;
            // Were the first run conditional, its load would sink behind the branch, and wait for the others.
            visit(slot == 0 || pixel < Op::kPixels, image_, minimum<int>(pixel, Op::kPixels - 1), run_);
          },
          [&](int /*slot*/, f32* x, auto... position) { op_.scale(x, gates.lanes, position...); });
    }
  }

 private:
  using Weights = Vector<typename Op::T, 8>;
  using ChannelTeam = Team<Op::kChannelTeam, 1, Op::kThreads>;
  using UnitTeam = Team<Op::kUnitTeam, 1, Op::kThreads>;
  static constexpr int kSlice = 8 * Op::kRuns, kAllRuns = Op::kChannels / 8, kUnits = Op::kUnits;
  static constexpr int kSharers = Op::kThreads / Op::kRuns;

  SMELT_DEVICE static f32 dot(const Weights& weights, const f32* values) {
    const Vector<f32, 8> run = load_vector<8>(values);
    f32 sum = 0;
#pragma unroll
    for (int lane = 0; lane < 8; ++lane) sum += widen(weights[lane]) * run[lane];
    return sum;
  }

  SMELT_DEVICE bool has_channel() const { return own_channel_ < kSlice && channel_ == 8 * first_run_ + own_channel_; }
  SMELT_DEVICE bool has_unit() const { return unit_ == thread_in_block() / UnitTeam::kSize; }
  SMELT_DEVICE static SharedAddress exchange() { return shared_memory() + 4 * (8 * Op::kThreads + kSlice + kUnits); }
  SMELT_DEVICE static SharedAddress barrier() { return exchange() + 4 * Op::kSplit * kUnits; }

  /// The sum of the unit's parts over the cluster, in a fixed order.
  SMELT_DEVICE f32 all_reduce(f32 own) const {
    for (int block = UnitTeam::member(); block < Op::kSplit && has_unit(); block += UnitTeam::kSize) {
      store_async(in_block(exchange() + 4 * (part_ * kUnits + unit_), block), in_block(barrier(), block), own);
    }
    mbarrier_wait(barrier(), 0);
    f32 sum = 0;
#pragma unroll
    for (int block = 0; block < Op::kSplit; ++block) sum += shared_pointer<f32>(exchange())[block * kUnits + unit_];
    return sum;
  }

  const Op& op_;
  const int image_ = block_in_grid() / Op::kSplit, part_ = block_in_grid() % Op::kSplit, first_run_ = part_ * Op::kRuns;
  const int sharer_ = thread_in_block() / Op::kRuns;
  const int run_ = minimum<int>(first_run_ + thread_in_block() % Op::kRuns, kAllRuns - 1);
  const int own_channel_ = thread_in_block() / ChannelTeam::kSize;
  const int channel_ = minimum<int>(8 * first_run_ + own_channel_, Op::kChannels - 1);
  const int unit_ = minimum<int>(thread_in_block() / UnitTeam::kSize, kUnits - 1);
  f32* const shares_ = shared_pointer<f32>(shared_memory());
  f32* const per_channel_ = shares_ + 8 * Op::kThreads;
  f32* const hidden_ = per_channel_ + kSlice;
  Weights first_weights_[Op::kFirstPasses], second_weights_[Op::kSecondPasses];
  f32 first_bias_, second_bias_;
};

/// Op has `read(x, image, pixel, run)`; each layer's weights and bias; and the epilogues `pooled`, `hidden` and `gate`
/// as (sum, image, channel). With `kScales` it has `scale(x, gates, image, pixel, run)` and a `store` of such runs, and
/// otherwise `store(gate, image, channel)`.
template <typename Op>
SMELT_DEVICE void excite_kernel(const Op& op) {
  Excitation<Op> excitation(op);
  wait_for_inputs();
  excitation.squeeze();
  excitation.first_layer();
  excitation.second_layer();
  if constexpr (Op::kScales) excitation.scale();
}

}  // namespace smelt
