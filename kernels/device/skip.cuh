// With bounded dimensions, a kernel leaves out the work whose results lie past the true lengths. Its Op then has
// `skips(unit)`, where a unit is a block or a tile of rows.
#pragma once

#include "kernels/device/common.cuh"

namespace smelt {

template <typename Op, typename = void>
struct Skipping {
  static constexpr bool kIsOn = false;
};
template <typename Op>
struct Skipping<Op, decltype(void(&Op::skips))> {
  static constexpr bool kIsOn = true;
};

/// Whether the whole block is to return. The lengths are stored before a run's first step starts, so like weights they
/// may be read before wait_for_inputs. The first block still waits: the next step waits for this one alone, and
/// relies on it to end after the one before.
template <typename Op>
SMELT_DEVICE bool block_leaves([[maybe_unused]] const Op& op, [[maybe_unused]] int unit) {
  if constexpr (Skipping<Op>::kIsOn) {
    if (op.skips(unit)) {
      if (block_in_grid() == 0) wait_for_inputs();
      return true;
    }
  }
  return false;
}

}  // namespace smelt
