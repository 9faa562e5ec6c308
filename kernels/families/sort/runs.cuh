// What the launches of a sort hand each other: sorted runs of entries, of which only the best `Op::kCount` are kept.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

template <typename Op>
struct alignas(2 * (sizeof(typename Op::Real) > 4 ? 8 : 4)) SortEntry {
  using Real = typename Op::Real;

  Real value;
  int place;

  /// What stands for a place past the line. Ties go by place, so it comes after every real entry.
  SMELT_DEVICE static Real worst() {
    if constexpr (!Op::kLargest && kIsFloat<Real>) return not_a_number();
    return Op::kLargest ? lowest<Real>() : highest<Real>();
  }

  SMELT_DEVICE bool precedes(const SortEntry& other) const {
    const bool is_larger = ArgMax<Real>::beats(value, other.value),
               is_smaller = ArgMax<Real>::beats(other.value, value);
    return is_larger || is_smaller ? is_larger == Op::kLargest : place < other.place;
  }
};

/// Stores an entry of one of the `Op::kRuns` runs that a launch gives. A single run is the result.
template <typename Op>
SMELT_DEVICE void store_in_run(const Op& op, SortEntry<Op> entry, i64 line, int run, int rank) {
  if (rank >= Op::kRunLength) return;
  if constexpr (Op::kRuns == 1) {
    op.store_value(entry.value, line, rank);
    op.store_position(entry.place, line, rank);
  } else {
    static_cast<SortEntry<Op>*>(op.workspace)[Op::kTarget + (line * Op::kRuns + run) * Op::kRunLength + rank] = entry;
  }
}

}  // namespace smelt
