// Cumulative sums and the like, along long lines. A block takes a part of a line, tile by tile. Where a line has
// several parts, a first launch stores their totals, and each block of the second starts from those before its own.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// Op has what `scan_kernel` needs, and `kParts` of `kPartLength` each. With `kStoresTotals` it is the first launch.
template <typename Op>
SMELT_DEVICE void prefix_kernel(const Op& op) {
  using Accumulator = typename Op::Accumulator;
  using Block = Team<Op::kThreads, 1, Op::kThreads>;
  constexpr int kRun = Op::kRun;
  wait_for_inputs();
  const int line = block_in_grid() / Op::kParts, part = block_in_grid() % Op::kParts;
  const auto position_of = [](i64 step) { return Op::kReverse ? Op::kLength - 1 - step : step; };
  const i64 start = i64{part} * Op::kPartLength;
  const i64 end = minimum<i64>(start + Op::kPartLength, Op::kLength);

  Accumulator running[1];
  if constexpr (Op::kParts > 1) {
    auto* totals = static_cast<Accumulator*>(op.workspace) + i64{line} * Op::kParts;
    if constexpr (Op::kStoresTotals) {
      for (i64 step = start + thread_in_block(); step < end; step += Op::kThreads)
        running[0].merge({op.read(line, position_of(step))});
    } else {
      for (int earlier = thread_in_block(); earlier < part; earlier += Op::kThreads) running[0].merge(totals[earlier]);
    }
    Block::merge(running);
    if (Op::kStoresTotals && thread_in_block() == 0) totals[part] = running[0];
  }
  for (i64 tile = start; !Op::kStoresTotals && tile < end; tile += Op::kThreads * kRun) {
    const i64 first = tile + thread_in_block() * kRun;
    Accumulator elements[kRun], total;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (first + i < end) elements[i] = {op.read(line, position_of(first + i))};
      total.merge(elements[i]);
    }
    Accumulator own = running[0];
    own.merge(Block::prefix(total));
    running[0].merge(total);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const auto before = own.value;
      own.merge(elements[i]);
      if (first + i < end) op.store(Op::kExclusive ? before : own.value, line, position_of(first + i));
    }
  }
}

}  // namespace smelt
