// The second launch of a decode kernel whose blocks split the keys without a cluster. A thread merges one result.
#pragma once

#include "kernels/device/team.cuh"
#include "kernels/families/decode/partial.cuh"

namespace smelt {

/// The workspace holds `kSplit` parts for each batch, query and head, in that order.
template <typename Op>
SMELT_DEVICE void decode_merge_kernel(const Op& op) {
  using Partial = PartialAttention<Op>;
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  const int row = Item<Op>::number() / Op::kWidth, column = Item<Op>::number() % Op::kWidth;
  const f32* parts = static_cast<const f32*>(op.workspace) + i64{row} * Op::kSplit * Partial::kFloats;
  op.store(Partial::template merge<Op::kSplit>(parts, Partial::kFloats, column).attended(),
           row / Op::kHeads / Op::kQueryCount, row % Op::kHeads, row / Op::kHeads % Op::kQueryCount, column);
}

}  // namespace smelt
