// A Scatter that takes the largest of 32-bit integers, which atomics give in any order. A first launch copies the data.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// Op has the tensors of `scatter_kernel`. An item is an element of the data with `kCopies`, and else an update.
template <typename Op>
SMELT_DEVICE void scatter_max_kernel(const Op& op) {
  constexpr i64 kCount = Op::kCopies ? +Op::kLength : +Op::kUpdateCount;
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  // Updates tend to ascend. Starting from the last spares most of them the atomic.
  const auto item = Op::kItems - 1 - Item<Op>::number();
  const i64 inner = item % Op::kInner, middle = item / Op::kInner % kCount, outer = item / Op::kInner / kCount;
  if constexpr (Op::kCopies) {
    op.result()(outer, middle, inner) = op.data()(outer, middle, inner);
  } else {
    const i64 n = op.indices()(outer, middle, inner);
    const i32 update = op.updates()(outer, middle, inner);
    if (n < 0 || n >= Op::kLength) return;
    i32& stored = op.result()(outer, n, inner);
    if (static_cast<volatile i32&>(stored) < update) atomic_max(stored, update);
  }
}

}  // namespace smelt
