// TopK. A thread finds the rank of one element by counting those that come before it, and gives up past the last rank.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// Op has `read(line, position)`, `store_value(value, line, rank)` and `store_position(place, line, rank)`.
template <typename Op>
SMELT_DEVICE void topk_kernel(const Op& op) {
  using Real = typename Op::Real;
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  const auto line = Item<Op>::number() / Op::kLength;
  const i64 place = Item<Op>::number() % Op::kLength;
  const auto precedes = [](Real a, Real b) {
    return Op::kLargest ? ArgMax<Real>::beats(a, b) : ArgMax<Real>::beats(b, a);
  };
  const Real own = op.read(line, place);
  i64 rank = 0;
  // Starting beside the element itself lets sorted data give up early too.
  for (i64 distance = 1; distance < Op::kLength && rank < Op::kCount; ++distance) {
    if (distance <= place) rank += !precedes(own, op.read(line, place - distance));
    if (place + distance < Op::kLength) rank += precedes(op.read(line, place + distance), own);
  }
  if (rank >= Op::kCount) return;
  op.store_value(own, line, rank);
  op.store_position(place, line, rank);
}

}  // namespace smelt
