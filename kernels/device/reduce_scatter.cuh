// Many sums over the lanes of a warp at once.
#pragma once

#include "kernels/device/common.cuh"

namespace smelt {

/// Adds up each of `Count` values over `Lanes` neighbouring lanes, in a fixed order, and calls take(place, sum) for
/// each in one of those lanes. While the count is even, partners swap halves, so it takes about one shuffle per value.
/// The whole warp must call it.
template <int Count, int Lanes, typename Take>
SMELT_DEVICE void reduce_scatter(f32* values, Take take, int first = 0, bool takes = true) {
  constexpr int kMask = Lanes / 2;
  [[maybe_unused]] const bool is_upper = (lane_in_warp() & kMask) != 0;
  if constexpr (Lanes == 1) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (takes) take(first + i, values[i]);
    }
  } else if constexpr (Count % 2 == 0) {
    constexpr int kHalf = Count / 2;
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      const f32 lower = values[i];
      const f32 upper = values[kHalf + i];
      values[i] = (is_upper ? upper : lower) + shuffle_xor(is_upper ? lower : upper, kMask);
    }
    reduce_scatter<kHalf, kMask>(values, take, first + (is_upper ? kHalf : 0), takes);
  } else {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] += shuffle_xor(values[i], kMask);
    reduce_scatter<Count, kMask>(values, take, first, takes && !is_upper);
  }
}

}  // namespace smelt
