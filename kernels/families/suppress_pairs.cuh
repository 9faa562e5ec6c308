// Non-maximum suppression, first launch: the whole GPU fills the table of overlaps, a word for each thread.
#pragma once

#include "kernels/families/suppress/boxes.cuh"

namespace smelt {

template <typename Op>
SMELT_DEVICE void suppress_pairs_kernel(const Op& op) {
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  const auto item = Item<Op>::number();
  const int at = item % Op::kHead, word = item / Op::kHead % (Op::kHead / 32),
            line = item / Op::kHead / (Op::kHead / 32);
  if (32 * word > at || at >= box_count(op, line)) return;
  overlap_word(op, line, at, word) = find_overlaps(Box::read(op, line, at), at, word, widen(op.threshold()(0)),
                                                   [&](int earlier) { return Box::read(op, line, earlier); });
}

}  // namespace smelt
