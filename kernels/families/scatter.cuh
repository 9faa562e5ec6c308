// Scatter. A thread owns every `kParts`-th element of one column, and applies the updates to those in order: no
// atomics.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// Op has the tensors `data()`, `indices()`, `updates()` and `result()`, whose middle axis is the one scattered along.
template <typename Op>
SMELT_DEVICE void scatter_kernel(const Op& op) {
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  const auto item = Item<Op>::number();
  const i64 inner = item % Op::kInner, part = item / Op::kInner % Op::kParts, outer = item / Op::kInner / Op::kParts;
  const auto result = [&](i64 n) -> auto& { return op.result()(outer, n, inner); };
  for (i64 n = part; n < Op::kLength; n += Op::kParts) assign(result(n), widen(op.data()(outer, n, inner)));
  for (i64 u = 0; u < Op::kUpdateCount; ++u) {
    const i64 n = op.indices()(outer, u, inner);
    if (n < 0 || n >= Op::kLength || n % Op::kParts != part) continue;
    const auto update = widen(op.updates()(outer, u, inner));
    if constexpr (Op::kReplaces) {
      assign(result(n), update);
    } else {
      typename Op::Accumulator combined{widen(result(n))};
      combined.merge({update});
      assign(result(n), combined.value);
    }
  }
}

}  // namespace smelt
