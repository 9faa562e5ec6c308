// A Map whose threads each take `kTile` places along a second axis. All their loads come before any store, so those are
// in flight together, and what they have in common is loaded once.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// Op has `compute(x, item, tile)`, and `store` likewise.
template <typename Op>
SMELT_DEVICE void tiled_map_kernel(const Op& op) {
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  typename Op::Result results[Op::kTile][Op::kLanes];
#pragma unroll
  for (int tile = 0; tile < Op::kTile; ++tile) op.compute(results[tile], Item<Op>::number(), tile);
#pragma unroll
  for (int tile = 0; tile < Op::kTile; ++tile) op.store(results[tile], Item<Op>::number(), tile);
}

}  // namespace smelt
