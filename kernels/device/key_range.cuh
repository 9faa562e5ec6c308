// The keys that a query of an attention sees.
#pragma once

#include "kernels/device/scalar.cuh"

namespace smelt {

template <typename Index>
struct KeyRange {
  Index first = 0;
  Index end = 0;

  SMELT_DEVICE bool holds(Index key) const { return key >= first && key < end; }
  SMELT_DEVICE bool is_empty() const { return first == end; }
};

/// All keys, or with `kHasRanges` those that the tensor `ranges()` names, clamped so that `first <= end`.
template <typename Op, typename Index>
SMELT_DEVICE KeyRange<Index> key_range_of(const Op& op, Index batch, Index query) {
  if constexpr (Op::kHasRanges) {
    const Index end = minimum<Index>(maximum<Index>(op.ranges()(batch, 0, query, 1), 0), Op::kKeyCount);
    return {minimum<Index>(maximum<Index>(op.ranges()(batch, 0, query, 0), 0), end), end};
  } else {
    return {0, Op::kKeyCount};
  }
}

}  // namespace smelt
