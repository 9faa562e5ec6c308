// Non-maximum suppression. A block takes a line, a tile of boxes at a time, and stops once it has kept enough.
//
// Within a tile it iterates "keep a box unless a kept one before it overlaps it" for all boxes at once. The fixed point
// is the greedy result, and is reached after as many rounds as the longest chain of overlaps has boxes.
#pragma once

#include "kernels/families/suppress/boxes.cuh"

namespace smelt {

/// Op has the tensors `boxes()`, `counts()`, `threshold()` and `result()`. `kHead` is whole tiles, and may be 0.
template <typename Op>
class Suppressor {
 public:
  SMELT_DEVICE explicit Suppressor(const Op& op)
      : op_(op), line_(block_in_grid()), thread_(thread_in_block()), threshold_(widen(op.threshold()(0))) {}

  SMELT_DEVICE void run() {
    // A bit for each box of the head, and for those of one more tile.
    SMELT_SHARED u32 kept_bits[Op::kHead / 32 + kWords];
    const int count = box_count(op_, line_);
    for (int first = 0; first < count && total_ < Op::kMost; first += kTile) {
      const int at = first + thread_;
      is_alive_ = at < count;
      if constexpr (Op::kHead > 0) {
        if (first < Op::kHead) look_up_overlaps(first, kept_bits);
      }
      if (first >= Op::kHead) compute_overlaps(Box::read(op_, line_, is_alive_ ? at : first));
      settle_tile(at, kept_bits + minimum<int>(first, Op::kHead) / 32);
    }
    for (int rank = total_ + thread_; rank < Op::kMost; rank += kTile) op_.result()(line_, rank) = -1;
  }

 private:
  static constexpr int kTile = Op::kThreads;
  static constexpr int kWords = kTile / 32;

  SMELT_DEVICE void look_up_overlaps(int first, const u32* kept_bits) {
    const int at = first + thread_;
    u32 hidden_by = 0;
#pragma unroll 8
    for (int word = 0; word < (is_alive_ ? first / 32 : 0); ++word)
      hidden_by |= overlap_word(op_, line_, at, word) & kept_bits[word];
#pragma unroll
    for (int word = 0; word < kWords; ++word)
      overlaps_[word] = is_alive_ && word <= warp_in_block() ? overlap_word(op_, line_, at, first / 32 + word) : 0;
    is_alive_ = is_alive_ && hidden_by == 0;
  }

  SMELT_DEVICE void compute_overlaps(const Box& own) {
    SMELT_SHARED Box staged[kTile];
    for (int done = 0; done < total_; done += kTile) {
      if (done + thread_ < total_) staged[thread_] = Box::read(op_, line_, op_.result()(line_, done + thread_));
      sync_block();
      for (int at = 0; at < minimum<int>(kTile, total_ - done) && is_alive_; ++at)
        is_alive_ = !staged[at].overlaps(own, threshold_);
      sync_block();
    }
    staged[thread_] = own;
    sync_block();
#pragma unroll
    for (int word = 0; word < kWords; ++word)
      overlaps_[word] =
          is_alive_ ? find_overlaps(own, thread_, word, threshold_, [&](int at) { return staged[at]; }) : 0;
  }

  SMELT_DEVICE void settle_tile(int at, u32* kept_bits) {
    bool is_kept = is_alive_;
    for (bool changes = true; changes;) {
      const u32 own_word = ballot(is_kept);
      if (lane_in_warp() == 0) kept_bits[warp_in_block()] = own_word;
      sync_block();
      u32 hidden_by = 0;
#pragma unroll
      for (int word = 0; word < kWords; ++word) hidden_by |= overlaps_[word] & kept_bits[word];
      const bool stays = is_alive_ && hidden_by == 0;
      changes = any_in_block(stays != is_kept);
      is_kept = stays;
    }
    int rank = 0;
    for (int word = 0; word < kWords; ++word) {
      if (word == warp_in_block()) rank = total_ + count_bits(kept_bits[word] & ((1U << lane_in_warp()) - 1));
      total_ += count_bits(kept_bits[word]);
    }
    if (is_kept && rank < Op::kMost) op_.result()(line_, rank) = at;
    sync_block();
  }

  const Op& op_;
  int line_;
  int thread_;
  f32 threshold_;
  int total_ = 0;              ///< Of the boxes kept so far.
  bool is_alive_ = false;      ///< Whether this thread's box exists, and no earlier tile hides it.
  u32 overlaps_[kWords] = {};  ///< With the boxes before it in its tile.
};

template <typename Op>
SMELT_DEVICE void suppress_kernel(const Op& op) {
  wait_for_inputs();
  Suppressor<Op>(op).run();
}

}  // namespace smelt
