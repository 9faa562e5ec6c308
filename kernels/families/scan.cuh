// Cumulative sums and the like. A thread walks along one line of the tensor.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// Op has `read(line, position)` and `store(value, line, position)`.
template <typename Op>
SMELT_DEVICE void scan_kernel(const Op& op) {
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  const auto line = Item<Op>::number();
  typename Op::Accumulator running;
  for (i64 step = 0; step < Op::kLength; ++step) {
    const i64 position = Op::kReverse ? Op::kLength - 1 - step : step;
    const auto before = running.value;
    running.merge({op.read(line, position)});
    op.store(Op::kExclusive ? before : running.value, line, position);
  }
}

}  // namespace smelt
