// A persistent recurrent layer. A cluster takes one sample in one direction. Each block keeps the weights of its share
// of the hidden units in registers for all time steps, and stores their new state in the shared memory of every block.
#pragma once

#include "kernels/device/cluster.cuh"
#include "kernels/device/team.cuh"
#include "kernels/families/recurrent/cell.cuh"

namespace smelt {

template <typename Op>
SMELT_DEVICE void recurrent_cluster_kernel(const Op& op) {
  constexpr int kHidden = Op::kHidden, kGates = Op::kGates, kSharers = Op::kSharers, kChunks = Op::kChunks;
  constexpr int kPadded = 4 * kSharers * kChunks;
  constexpr bool kIsLstm = kGates == 4;
  const int item = block_in_grid() / Op::kSplit, sample = item % Op::kBatch, direction = item / Op::kBatch;
  // Neighbouring threads share a unit's dot products. Those past the last unit repeat it, and store nothing.
  const int thread = thread_in_block(), member = thread % kSharers;
  const int unit = block_in_grid() % Op::kSplit * (Op::kThreads / kSharers) + thread / kSharers;
  const int j = minimum<int>(unit, kHidden - 1);
  // The state is double-buffered.
  const auto state_at = [](int step, int k) { return shared_memory() + 4 * (step % 2 * kPadded + k); };
  wait_for_inputs();

  f32 kept[kGates][kChunks][4], bias[kGates];
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) {
    bias[gate] = widen(op.bias()(direction, gate * kHidden + j));
#pragma unroll
    for (int i = 0; i < 4 * kChunks; ++i) {
      const int k = (i / 4 * kSharers + member) * 4 + i % 4;
      kept[gate][i / 4][i % 4] = k < kHidden ? widen(op.weights()(direction, gate * kHidden + j, k)) : 0;
    }
  }
  const int length = sequence_length(op, sample);
  for (int k = thread; k < kPadded; k += Op::kThreads) {
    *shared_pointer<f32>(state_at(0, k)) = k < kHidden ? widen(op.first_state()(direction, sample, k)) : 0;
    *shared_pointer<f32>(state_at(1, k)) = 0;
  }
  f32 state = widen(op.first_state()(direction, sample, j)), cell = 0;
  if constexpr (kIsLstm) cell = widen(op.first_cell()(direction, sample, j));
  cluster_arrive();

  for (int step = 0; step < length; ++step) {
    const int time = time_of_step<Op>(direction, step, length);
    f32 inputs[kGates];
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      inputs[gate] = widen(op.projected()(time, sample, (direction * kGates + gate) * kHidden + j));
    }
    cluster_wait();
    Sum<f32> products[kGates];
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const auto previous = load_vector<4>(shared_pointer<f32>(state_at(step, 4 * (chunk * kSharers + member))));
#pragma unroll
      for (int i = 0; i < kGates * 4; ++i) products[i / 4].value += kept[i / 4][chunk][i % 4] * previous[i % 4];
    }
    Team<kSharers, 1, Op::kThreads>::merge(products);
    advance_unit(
        op, direction, j, state, cell, [&](int gate) { return inputs[gate]; },
        [&](int gate) { return products[gate].value + bias[gate]; });
    if (unit < kHidden && member < Op::kSplit) store_remote(in_block(state_at(step + 1, j), member), state);
    cluster_arrive();
    if (unit < kHidden && member == 0) assign(op.y()(time, direction, sample, j), state);
  }
  cluster_wait();
  if (unit >= kHidden || member != 0) return;
  for (int time = length; time < Op::kTimes; ++time) assign(op.y()(time, direction, sample, j), 0.f);
  assign(op.last_state()(direction, sample, j), state);
  if constexpr (kIsLstm) assign(op.last_cell()(direction, sample, j), cell);
}

}  // namespace smelt
