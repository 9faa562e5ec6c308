// What a warp does for its 16 queries beside the products and the softmax.
#pragma once

#include "kernels/device/epilogue.cuh"
#include "kernels/families/flash/heads.cuh"

namespace smelt {

/// The elements of a mask or bias for two adjacent keys, in one access or two.
template <int Lanes, bool Ragged, int KeyCount, typename Tensor>
SMELT_DEVICE auto load_key_pair(Tensor term, int batch, int head, int query, int key) {
  const auto at = [&](int offset) {
    return &term(batch, head, query, Ragged ? minimum<int>(key + offset, KeyCount - Lanes) : key + offset);
  };
  if constexpr (Lanes == 2) return load_vector<2>(at(0));
  if constexpr (Lanes == 1) return decltype(load_vector<2>(at(0))){{*at(0), *at(1)}};
}

/// Op has `load_terms<Ragged>(terms, batch, head, query, key)` for two keys, `logit(score, terms, which)`, and `finish`
/// and `store` as (x, batch, head, query, run).
template <typename Op>
struct WarpQueries {
  /// Where `Ragged`, some keys may lie past the last.
  template <bool Ragged, int Pairs>
  SMELT_DEVICE void load_terms(typename Op::Terms (&terms)[Pairs], int first_key) const {
#pragma unroll
    for (int i = 0; i < Pairs; ++i) {
      const int query = minimum<int>(first + lane_in_warp() / 4 + i % 2 * 8, Op::kQueryCount - 1);
      op.template load_terms<Ragged>(terms[i], batch, head, query, first_key + own_keys() + i / 2 * 8);
    }
  }

  template <int Count>
  SMELT_DEVICE void apply_terms(f32 (&scores)[Count], const typename Op::Terms (&terms)[Count / 2]) const {
#pragma unroll
    for (int i = 0; Op::kHasLogits && i < Count; ++i) scores[i] = op.logit(scores[i], terms[i / 2], i % 2);
  }

  /// Hides the keys past the last, or outside the ranges of this thread's two queries.
  template <int Count>
  SMELT_DEVICE static void hide(f32 (&scores)[Count], int first_key, const KeyRange<int> (&ranges)[2]) {
    const int own = first_key + own_keys();
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const int key = i / 4 * 8 + i % 2;
      const KeyRange<int> seen = ranges[i / 2 % 2];
      if (Op::kHasRanges ? key < seen.first - own || key >= seen.end - own : key >= Op::kKeyCount - own)
        scores[i] = -infinity();
    }
  }

  /// The results pass through 16 rows of a matrix in shared memory, so that each thread stores runs of eight.
  template <typename Softmax>
  SMELT_DEVICE void store(const Softmax& softmax, SharedAddress rows, int panel_bytes) const {
    using T = typename Op::T;
    constexpr int kRuns = Op::kWidth / 8;
    softmax.finish(rows, panel_bytes);
    const auto row_of = [](int slot) { return slot % 4 * 4 + lane_in_warp() / 8; };
    store_runs<4 * ceil_div(kRuns, 8)>(
        op,
        [&](int slot, auto visit) {
          const int query = first + row_of(slot), run = slot / 4 * 8 + thread_in_block() % 8;
          visit(query < Op::kQueryCount && run < kRuns, batch, head, minimum<int>(query, Op::kQueryCount - 1),
                minimum<int>(run, kRuns - 1));
        },
        [&](int slot, f32* x, int /*batch*/, int /*head*/, int query, int run) {
          const Vector<T, 8> attended = run_in_row<T>(rows, panel_bytes, row_of(slot), run);
#pragma unroll
          for (int lane = 0; lane < 8; ++lane) x[lane] = widen(attended[lane]);
          op.finish(x, batch, head, query, run);
        });
  }

  /// The first of the two that a thread has of every eight.
  SMELT_DEVICE static int own_keys() { return thread_in_block() % 4 * 2; }

  const Op& op;
  int batch;
  int head;
  int first;
};

/// A block's `kQueries` queries of one head.
template <typename Op>
struct QueryBlock {
  static constexpr int kPerHead = ceil_div(Op::kQueryCount, Op::kQueries);

  /// With ranges, a sample's last queries come first: under a causal mask they see the most keys.
  SMELT_DEVICE explicit QueryBlock(u32 number)
      : batch(number / kPerHead / Op::kHeads),
        head(number / (Op::kHasRanges ? 1 : kPerHead) % Op::kHeads),
        in_head(Op::kHasRanges ? kPerHead - 1 - number / Op::kHeads % kPerHead : number % kPerHead) {}

  SMELT_DEVICE int first() const { return in_head * Op::kQueries; }
  /// Which of the batch's blocks of queries this is, whatever the head.
  SMELT_DEVICE int unit() const { return batch * kPerHead + in_head; }

  int batch;
  int head;
  int in_head;
};

}  // namespace smelt
