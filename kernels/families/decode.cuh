// Attention for a few queries against many keys, on the ordinary cores, as in Flash-Decoding.
//
// `kSplit` blocks take one query of `kRows` heads that share their keys. A team of `kTeam` lanes takes a key, each lane
// 16 bytes of it and of its value. The keys are interleaved over all the teams, so any length is divided evenly. Each
// warp keeps an online softmax. A block merges its warps' parts in shared memory, and the blocks merge theirs in the
// first of their cluster, or else in a second launch (decode_merge.cuh).
#pragma once

#include "kernels/device/cluster.cuh"
#include "kernels/device/key_range.cuh"
#include "kernels/families/decode/partial.cuh"

namespace smelt {

/// Shared memory holds a part for each warp and row. In a cluster one for each block and row follows, and an mbarrier.
template <typename Op>
class DecodeBlock {
 public:
  SMELT_DEVICE explicit DecodeBlock(const Op& op) : op_(op) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) largest_[row] = -infinity();
  }

  SMELT_DEVICE void run() {
    if constexpr (Op::kIsCluster) {
      expect_async_stores(barrier(), Op::kSplit * kPartFloats * 4);
      cluster_wait();
    }
    wait_for_inputs();
    // Most ranges start at 0, so the first keys are loaded together with the range rather than after it.
    Round round = load(0, Op::kKeyCount);
    const KeyRange<int> range = key_range_of(op_, batch_, query_);
    load_queries();
    int first = 0;
    if (range.first > kRound / 2) round = load(first = range.first, range.end);
    if constexpr (kRound < Op::kKeyCount) {
#pragma unroll 1
      for (; first + kRound < range.end; first += kRound) {
        const Round next = load(first + kRound, range.end);
        attend(round, first, range);
        round = next;
      }
    }
    attend(round, first, range);
    share_with_block();
    sync_block();
    finish();
  }

 private:
  using T = typename Op::T;
  using Partial = PartialAttention<Op>;
  static constexpr int kLanes = kChunkBytes / sizeof(T), kRows = Op::kRows, kTurns = Op::kTurns;
  static constexpr int kWarps = Op::kThreads / 32, kTeams = Op::kThreads / Op::kTeam;
  static constexpr int kRound = kTurns * Op::kSplit * kTeams, kPartFloats = kRows * Partial::kFloats;

  /// What a thread has in flight. Whole words keep 16-bit elements packed in their registers.
  struct Round {
    Words keys[kTurns];
    Words values[kTurns];
    typename Op::Terms terms[kTurns][kRows];
  };

  SMELT_DEVICE static int column() { return thread_in_block() % Op::kTeam * kLanes; }
  SMELT_DEVICE static SharedAddress parts(int number) { return shared_memory() + number * kPartFloats * 4; }
  SMELT_DEVICE static SharedAddress barrier() { return parts(kWarps + Op::kSplit); }

  /// A lane past the end of a row has zeros.
  template <int Columns>
  SMELT_DEVICE static Words chunk_of(const T* row) {
    if (Columns < Op::kTeam * kLanes && column() >= Columns) return {};
    return load_vector<4>(reinterpret_cast<const u32*>(row + column()));
  }

  SMELT_DEVICE static f32 element(const Words& words, int lane) {
    if constexpr (sizeof(T) == 2) {
      return half_of<T>(words[lane / 2], lane % 2);
    } else {
      return float_of_bits(words[lane]);
    }
  }

  SMELT_DEVICE int key_of(int first, int turn) const {
    return first + (turn * Op::kSplit + part_) * kTeams + thread_in_block() / Op::kTeam;
  }

  SMELT_DEVICE void load_queries() {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Words words = chunk_of<Op::kDepth>(&op_.queries()(batch_, first_head_ + row, query_, 0));
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) queries_[row][lane] = element(words, lane);
    }
  }

  /// The key before `end` stands in for those after it.
  SMELT_DEVICE Round load(int first, int end) const {
    Round round;
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int key = minimum(key_of(first, turn), end - 1);
      round.keys[turn] = chunk_of<Op::kDepth>(&op_.keys()(batch_, first_head_ / Op::kHeadGroup, key, 0));
      round.values[turn] = chunk_of<Op::kWidth>(&op_.values()(batch_, first_head_ / Op::kHeadGroup, key, 0));
#pragma unroll
      for (int row = 0; row < kRows; ++row)
        op_.load_terms(round.terms[turn][row], batch_, first_head_ + row, query_, key);
    }
    return round;
  }

  SMELT_DEVICE void attend(Round round, int first, KeyRange<int> range) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (!range.holds(key_of(first, turn))) round.values[turn] = {};
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      f32 logits[kTurns];
      f32 most = largest_[row];
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        f32 score = 0;
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) score += queries_[row][lane] * element(round.keys[turn], lane);
#pragma unroll
        for (int mask = 1; mask < Op::kTeam; mask *= 2) score += shuffle_xor(score, mask);
        const f32 logit = op_.logit(score, round.terms[turn][row]);
        logits[turn] = range.holds(key_of(first, turn)) ? logit : -infinity();
        most = fmaxf(most, logits[turn]);
      }
#pragma unroll
      for (int mask = Op::kTeam; mask < 32; mask *= 2) most = fmaxf(most, shuffle_xor(most, mask));
      const f32 fade = Partial::relative(largest_[row], most);
      largest_[row] = most;
      weights_[row] *= fade;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) sums_[row][lane] *= Partial::for_values(fade);
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const f32 weight = Partial::relative(logits[turn], most);
        weights_[row] += weight;
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane)
          sums_[row][lane] += Partial::for_values(weight) * element(round.values[turn], lane);
      }
    }
  }

  /// Adds up the warp's teams, which have the same largest logit.
  SMELT_DEVICE void share_with_block() {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int mask = Op::kTeam; mask < 32; mask *= 2) {
        weights_[row] += shuffle_xor(weights_[row], mask);
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) sums_[row][lane] += shuffle_xor(sums_[row][lane], mask);
      }
    }
    if (lane_in_warp() >= Op::kWidth / kLanes) return;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      f32* part = shared_pointer<f32>(parts(warp_in_block())) + row * Partial::kFloats;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) part[column() + lane] = sums_[row][lane];
      if (lane_in_warp() == 0) part[Op::kWidth] = largest_[row], part[Op::kWidth + 1] = weights_[row];
    }
  }

  /// Calls take(row, column, merged) for each result, with the block's threads taking turns.
  template <int Parts, typename Take>
  SMELT_DEVICE static void merge(SharedAddress from, Take take) {
    block_for<kRows * Op::kWidth, Op::kThreads>([&](int item) {
      const int row = item / Op::kWidth, column = item % Op::kWidth;
      take(row, column,
           Partial::template merge<Parts>(shared_pointer<f32>(from) + row * Partial::kFloats, kPartFloats, column));
    });
  }

  SMELT_DEVICE void finish() const {
    [[maybe_unused]] const auto store = [&](int row, int column, Partial all) {
      op_.store(all.attended(), batch_, first_head_ + row, query_, column);
    };
    if constexpr (Op::kSplit == 1) {
      merge<kWarps>(parts(0), store);
    } else if constexpr (Op::kIsCluster) {
      merge<kWarps>(parts(0), [&](int row, int column, Partial own) {
        const SharedAddress to = in_block(parts(kWarps + part_) + row * Partial::kFloats * 4, 0);
        own.write(column, [&](int place, f32 number) { store_async(to + place * 4, in_block(barrier(), 0), number); });
      });
      if (part_ != 0) return;
      mbarrier_wait(barrier(), 0);
      merge<Op::kSplit>(parts(kWarps), store);
    } else {
      merge<kWarps>(parts(0), [&](int row, int column, Partial own) {
        f32* to =
            static_cast<f32*>(op_.workspace) + ((i64{item_} * kRows + row) * Op::kSplit + part_) * Partial::kFloats;
        own.write(column, [&](int place, f32 number) { to[place] = number; });
      });
    }
  }

  const Op& op_;
  const int part_ = block_in_grid() % Op::kSplit;
  const int item_ = block_in_grid() / Op::kSplit;
  const int first_head_ = item_ * kRows % Op::kHeads;
  const int query_ = item_ * kRows / Op::kHeads % Op::kQueryCount;
  const int batch_ = item_ * kRows / Op::kHeads / Op::kQueryCount;
  f32 queries_[kRows][kLanes] = {};
  f32 largest_[kRows] = {};
  f32 weights_[kRows] = {};
  f32 sums_[kRows][kLanes] = {};
};

/// Op has the tensors `queries()`, `keys()` and `values()`; `load_terms(terms, batch, head, row, key)` and
/// `logit(score, terms)`; and `store(attended, batch, head, row, column)`.
template <typename Op>
SMELT_DEVICE void decode_kernel(const Op& op) {
  DecodeBlock<Op>(op).run();
}

}  // namespace smelt
