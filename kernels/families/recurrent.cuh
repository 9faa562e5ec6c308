// Any recurrent layer. A block takes one sample in one direction through time, with its state in the workspace.
#pragma once

#include "kernels/families/recurrent/cell.cuh"

namespace smelt {

template <typename Op>
SMELT_DEVICE void recurrent_kernel(const Op& op) {
  using Real = typename Op::Real;
  constexpr i64 kHidden = Op::kHidden, kGates = Op::kGates;
  constexpr bool kIsLstm = kGates == 4;
  wait_for_inputs();
  const int thread = thread_in_block(), direction = block_in_grid() / Op::kBatch;
  const i64 sample = block_in_grid() % Op::kBatch, length = sequence_length(op, sample);
  Real* const states = static_cast<Real*>(op.workspace) + block_in_grid() * (kGates + 2) * kHidden;
  Real* const cells = states + kHidden;  // A GRU keeps its reset state here.
  Real* const products = cells + kHidden;
  const auto multiply = [&](i64 first, i64 end, const Real* vector) {
    for (i64 j = first + thread; j < end; j += Op::kThreads) {
      Real sum = widen(op.bias()(direction, j));
#pragma unroll 8
      for (i64 k = 0; k < kHidden; ++k) sum += widen(op.weights()(direction, j, k)) * vector[k];
      products[j] = sum;
    }
    sync_block();
  };

  for (i64 j = thread; j < kHidden; j += Op::kThreads) {
    states[j] = widen(op.first_state()(direction, sample, j));
    if constexpr (kIsLstm) cells[j] = widen(op.first_cell()(direction, sample, j));
    for (i64 time = length; time < Op::kTimes; ++time) assign(op.y()(time, direction, sample, j), Real{0});
  }
  sync_block();
  for (i64 step = 0; step < length; ++step) {
    const i64 time = time_of_step<Op>(direction, step, length);
    const auto projection = [&](i64 gate, i64 j) {
      return widen(op.projected()(time, sample, (direction * kGates + gate) * kHidden + j));
    };
    if constexpr (kGates == 3 && !Op::kLinearBeforeReset) {
      multiply(0, 2 * kHidden, states);
      for (i64 j = thread; j < kHidden; j += Op::kThreads) {
        cells[j] = op.f(projection(1, j) + products[kHidden + j], direction) * states[j];
      }
      sync_block();
      multiply(2 * kHidden, 3 * kHidden, cells);
    } else {
      multiply(0, kGates * kHidden, states);
    }
    for (i64 j = thread; j < kHidden; j += Op::kThreads) {
      advance_unit(
          op, direction, j, states[j], cells[j], [&](int gate) { return projection(gate, j); },
          [&](int gate) { return products[gate * kHidden + j]; });
      assign(op.y()(time, direction, sample, j), states[j]);
    }
    sync_block();
  }
  for (i64 j = thread; j < kHidden; j += Op::kThreads) {
    assign(op.last_state()(direction, sample, j), states[j]);
    if constexpr (kIsLstm) assign(op.last_cell()(direction, sample, j), cells[j]);
  }
}

}  // namespace smelt
