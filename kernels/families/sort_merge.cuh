// TopK and sorting, later launches. `Op::kFanIn` runs become one: a thread finds its entry's rank by binary search in
// the others.
#pragma once

#include "kernels/families/sort/runs.cuh"

namespace smelt {

/// A line has `kOldRuns` runs of `kOldLength` entries, from `kSource` on. The last has only `kLastLength`.
template <typename Op>
SMELT_DEVICE void sort_merge_kernel(const Op& op) {
  using Entry = SortEntry<Op>;
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  const auto item = Item<Op>::number();
  const i64 line = item / Op::kOldLength / Op::kOldRuns;
  const int own = item / Op::kOldLength % Op::kOldRuns, group = own / Op::kFanIn;
  const auto length_of = [](int run) -> int { return run + 1 < Op::kOldRuns ? +Op::kOldLength : +Op::kLastLength; };
  int rank = item % Op::kOldLength;
  if (rank >= length_of(own)) return;
  const Entry* runs = static_cast<const Entry*>(op.workspace) + Op::kSource + line * Op::kOldRuns * Op::kOldLength;
  const Entry entry = runs[i64{own} * Op::kOldLength + rank];
  const int end = minimum<int>((group + 1) * Op::kFanIn, Op::kOldRuns);
  for (int other = group * Op::kFanIn; other < end && rank < Op::kRunLength; ++other) {
    int before = 0;
    for (int after = other == own ? 0 : length_of(other); before < after;) {
      const int middle = before + (after - before) / 2;
      if (runs[i64{other} * Op::kOldLength + middle].precedes(entry)) {
        before = middle + 1;
      } else {
        after = middle;
      }
    }
    rank += before;
  }
  store_in_run(op, entry, line, group, rank);
}

}  // namespace smelt
