// Any Map: each result is computed on its own. A thread takes a few adjacent ones.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// Op has `store(item)`.
template <typename Op>
SMELT_DEVICE void map_kernel(const Op& op) {
  if (block_leaves(op, block_in_grid())) return;
  wait_for_inputs();
  if (!Item<Op>::is_idle()) op.store(Item<Op>::number());
}

}  // namespace smelt
