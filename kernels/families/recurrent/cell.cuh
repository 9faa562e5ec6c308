// One time step of one hidden unit of an RNN, GRU or LSTM, with the gates in ONNX's order.
#pragma once

#include "kernels/device/scalar.cuh"

namespace smelt {

/// Updates `state` and an LSTM's `cell` from input(gate) and recurrence(gate), which are the two products with their
/// biases. Op has ONNX's activations `f`, `g` and `h` as (x, direction), and perhaps the tensor `peepholes()`.
template <typename Op, typename Real, typename Input, typename Recurrence>
SMELT_DEVICE void advance_unit(const Op& op, int direction, i64 unit, Real& state, Real& cell, Input input,
                               Recurrence recurrence) {
  const auto sum = [&](int gate) { return input(gate) + recurrence(gate); };
  if constexpr (Op::kGates == 1) {
    state = op.f(sum(0), direction);
  } else if constexpr (Op::kGates == 3) {
    const Real update = op.f(sum(0), direction);
    const Real candidate = Op::kLinearBeforeReset ? input(2) + op.f(sum(1), direction) * recurrence(2) : sum(2);
    state = (1 - update) * op.g(candidate, direction) + update * state;
  } else {
    const auto opening = [&](int gate) {
      Real x = sum(gate);
      if constexpr (Op::kHasPeepholes) x += widen(op.peepholes()(direction, gate * Op::kHidden + unit)) * cell;
      return op.f(x, direction);
    };
    cell = (Op::kCoupleInputForget ? 1 - opening(0) : opening(2)) * cell + opening(0) * op.g(sum(3), direction);
    state = opening(1) * op.h(cell, direction);
  }
}

template <typename Op>
SMELT_DEVICE i64 sequence_length(const Op& op, i64 sample) {
  return minimum<i64>(maximum<i64>(op.lengths()(sample), 0), Op::kTimes);
}

template <typename Op, typename Time>
SMELT_DEVICE Time time_of_step(int direction, Time step, Time length) {
  return (Op::kReversed >> direction & 1) != 0 ? length - 1 - step : step;
}

}  // namespace smelt
