// FlashAttention on the tensor cores, from sm_75 on. A block takes some queries of one head through the keys that
// they see, and a warp 16 of them. With `kParts`, that many warps share the queries, and each takes other keys.
#pragma once

#include "kernels/device/epilogue.cuh"
#include "kernels/device/skip.cuh"
#include "kernels/families/flash/heads.cuh"
#include "kernels/families/flash/online_softmax.cuh"
#include "kernels/families/flash/products.cuh"
#include "kernels/families/flash/seen_keys.cuh"

namespace smelt {

/// Shared memory holds the queries, and then `kStages` times the keys and values of a step.
template <typename Op>
class FlashBlock {
 public:
  using T = typename Op::T;
  static constexpr int kSpan = Op::kParts * Op::kKeys, kSteps = ceil_div(Op::kKeyCount, kSpan);

  SMELT_DEVICE explicit FlashBlock(const Op& op)
      : op_(op),
        keys_(&op.keys()(batch_, head_ / Op::kHeadGroup, 0, 0)),
        values_(&op.values()(batch_, head_ / Op::kHeadGroup, 0, 0)) {}

  /// Which of the batch's blocks of queries this is, whatever the head.
  SMELT_DEVICE int unit() const { return batch_ * kQueryBlocks + query_block(); }

  SMELT_DEVICE void start() {
    const Reader<Op::kQueryCount, Op::kDepth, decltype(op_.queries())> queries(&op_.queries()(batch_, head_, 0, 0));
    wait_for_inputs();
    queries.template copy<Op::kQueries>(memory_, first_query_);
    if constexpr (Op::kHasRanges) seen_.survey(op_, batch_, first_query_, first_row());
#pragma unroll
    for (int step = 0; step < kAhead; ++step) {
      if (!Op::kHasRanges || step < steps()) copy_step(step);
      commit_copies();
    }
  }

  /// With ranges. At least one, so that the queries have landed before the results take their place.
  SMELT_DEVICE int steps() const { return maximum<int>((seen_.by_any.end - first_key(0) + kSpan - 1) / kSpan, 1); }

  /// Whether all the block's queries see all keys of a step.
  SMELT_DEVICE bool is_unmasked(int step) const {
    return first_key(step) >= seen_.by_all.first && first_key(step + 1) <= seen_.by_all.end;
  }

  /// Takes in `Keys` keys. Where `Ragged`, some may lie past the last, or outside a query's range.
  template <int Keys, bool Ragged>
  SMELT_DEVICE void attend(int step) {
    constexpr int kCount = Keys / 2;
    const auto key_of = [&](int i) {
      return first_key(step) + part() * Op::kKeys + i / 4 * 8 + thread_in_block() % 4 * 2;
    };
    typename Op::Terms terms[kCount / 2];
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      const int query = first_query_ + first_row() + lane_in_warp() / 4 + i / 2 % 2 * 8;
      op_.template load_terms<Ragged>(terms[i / 2], batch_, head_, minimum<int>(query, Op::kQueryCount - 1), key_of(i));
    }
    wait_for_copies<kAhead - 1, Op::kWgmma>();
    if constexpr (Op::kHasRanges && Ragged) {
      if (seen_.may_have_gaps) clear_unseen_values(step);
    }
    Fragment queries[Op::kDepthSlices];
#pragma unroll
    for (int i = 0; i < Op::kDepthSlices; ++i)
      queries[i] = rounded<T>(load_fragment(memory_, kQueryPanel, first_row(), i));
    const SharedAddress keys = stage(step) + part() * Op::kKeys * kTileRowBytes;
    f32 scores[kCount];
    Products::by_rows(scores, queries, keys, kKeyPanel);
    if (kAhead < kSteps && step + kAhead < (Op::kHasRanges ? steps() : kSteps)) copy_step(step + kAhead);
    commit_copies();
    Products::wait(scores);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (Op::kHasLogits) scores[i] = op_.logit(scores[i], terms[i / 2], i % 2);
      if constexpr (Op::kHasRanges) {
        if (Ragged && !seen_.by_row[i / 2 % 2].holds(key_of(i) + i % 2)) scores[i] = -infinity();
      } else {
        if (Ragged && key_of(i) + i % 2 >= Op::kKeyCount) scores[i] = -infinity();
      }
    }
    Fragment weights[kCount * sizeof(T) / 16];
    softmax_.weigh(scores, Op::kScale * fast::kLog2E, weights);
    Products::by_columns(softmax_.values, weights, keys + Op::kKeyPanels * kKeyPanel, kKeyPanel);
    Products::wait(softmax_.values);
  }

  /// Gives whether this warp goes on: that of part 0, which takes in what the others found.
  SMELT_DEVICE bool merge_parts() {
    constexpr int kStride = (Op::kParts - 1) * kPartThreads;
    const auto exchange = [&](int sender) {
      return shared_pointer<Vector<f32, 4>>(stage(0)) + (sender - 1) * kPartThreads + thread_in_block() % kPartThreads;
    };
    sync_block();
    if (part() > 0) softmax_.send(exchange(part()), kStride);
    sync_block();
    if (part() > 0) return false;
#pragma unroll
    for (int sender = 1; sender < Op::kParts; ++sender) softmax_.merge(exchange(sender), kStride);
    return true;
  }

  /// The results pass through the place of the warp's queries, so that each thread stores runs of eight.
  SMELT_DEVICE void store() {
    constexpr int kRuns = Op::kWidth / 8;
    const SharedAddress results = memory_ + first_row() * kTileRowBytes;
    softmax_.finish(results, kQueryPanel);
    const auto row_of = [](int slot) { return slot % 4 * 4 + lane_in_warp() / 8; };
    store_runs<4 * ceil_div(kRuns, 8)>(
        op_,
        [&](int slot, auto visit) {
          const int query = first_query_ + first_row() + row_of(slot), run = slot / 4 * 8 + thread_in_block() % 8;
          visit(query < Op::kQueryCount && run < kRuns, batch_, head_, minimum<int>(query, Op::kQueryCount - 1),
                minimum<int>(run, kRuns - 1));
        },
        [&](int slot, f32* x, int batch, int head, int query, int run) {
          const Vector<T, 8> attended = run_in_row<T>(results, kQueryPanel, row_of(slot), run);
#pragma unroll
          for (int lane = 0; lane < 8; ++lane) x[lane] = widen(attended[lane]);
          op_.finish(x, batch, head, query, run);
        });
  }

 private:
  using Products = If<Op::kWgmma, WarpgroupProducts<T>, WarpProducts<T>>;
  template <int Rows, int Columns, typename Tensor>
  using Reader = HeadReader<Op::kThreads, Rows, Columns, Tensor::stride(2), T>;

  static constexpr int kAhead = Op::kStages == kSteps ? kSteps : Op::kStages - 1;
  static constexpr int kQueryPanel = Op::kQueries * kTileRowBytes, kKeyPanel = kSpan * kTileRowBytes;
  static constexpr int kQueryBlocks = ceil_div(Op::kQueryCount, Op::kQueries), kPartThreads = 2 * Op::kQueries;

  SMELT_DEVICE static int part() { return Op::kParts > 1 ? thread_in_block() / kPartThreads : 0; }
  SMELT_DEVICE static int first_row() { return thread_in_block() % kPartThreads / 32 * 16; }

  SMELT_DEVICE SharedAddress stage(int step) const {
    return memory_ + Op::kQueryPanels * kQueryPanel +
           step % Op::kStages * (Op::kKeyPanels + Op::kValuePanels) * kKeyPanel;
  }

  SMELT_DEVICE void copy_step(int step) const {
    keys_.template copy<kSpan, Op::kHasRanges>(stage(step), first_key(step), seen_.by_any);
    values_.template copy<kSpan, Op::kHasRanges>(stage(step) + Op::kKeyPanels * kKeyPanel, first_key(step),
                                                 seen_.by_any);
  }

  /// It is even, for the terms' pairs.
  SMELT_DEVICE int first_key(int step) const { return (Op::kHasRanges ? seen_.by_any.first & ~1 : 0) + step * kSpan; }

  /// A value between two queries' ranges may be NaN, which a weight of 0 would not hide.
  SMELT_DEVICE void clear_unseen_values(int step) const {
#pragma unroll 1
    for (int row = thread_in_block(); row < kSpan; row += Op::kThreads) {
      if (SeenKeys<Op>::is_seen(op_, batch_, first_query_, first_key(step) + row)) continue;
#pragma unroll 1
      for (int chunk = 0; chunk < 8 * Op::kValuePanels; ++chunk)
        store_shared(stage(step) + (Op::kKeyPanels + chunk / 8) * kKeyPanel + chunk_offset(row, chunk), Words{});
    }
    wait_for_copies<kAhead - 1, Op::kWgmma>();
  }

  /// With ranges, a sample's last queries start first: under a causal mask they see the most keys.
  SMELT_DEVICE static u32 query_block() {
    const u32 block = block_in_grid();
    return Op::kHasRanges ? kQueryBlocks - 1 - block / Op::kHeads % kQueryBlocks : block % kQueryBlocks;
  }

  const Op& op_;
  const SharedAddress memory_ = tile_memory();
  const int first_query_ = query_block() * Op::kQueries;
  const int head_ = static_cast<u32>(block_in_grid()) / (Op::kHasRanges ? 1 : kQueryBlocks) % Op::kHeads;
  const int batch_ = static_cast<u32>(block_in_grid()) / kQueryBlocks / Op::kHeads;
  const Reader<Op::kKeyCount, Op::kDepth, decltype(op_.keys())> keys_;
  const Reader<Op::kKeyCount, Op::kWidth, decltype(op_.values())> values_;
  OnlineSoftmax<T, Op::kPaddedWidth, Op::kHasLogits, Op::kGuarded> softmax_;
  SeenKeys<Op> seen_;
};

/// The elements of a mask or bias for two adjacent keys, in one access or two.
template <int Lanes, bool Ragged, int KeyCount, typename Tensor>
SMELT_DEVICE auto load_key_pair(Tensor term, int batch, int head, int query, int key) {
  const auto at = [&](int offset) {
    return &term(batch, head, query, Ragged ? minimum<int>(key + offset, KeyCount - Lanes) : key + offset);
  };
  if constexpr (Lanes == 2) return load_vector<2>(at(0));
  if constexpr (Lanes == 1) return decltype(load_vector<2>(at(0))){{*at(0), *at(1)}};
}

/// Op has the tensors `queries()`, `keys()` and `values()`; `load_terms<Ragged>(terms, batch, head, query, key)` for
/// two keys, and `logit(score, terms, which)`; and `finish` and `store` as (x, batch, head, query, run).
template <typename Op>
SMELT_DEVICE void flash_kernel(const Op& op) {
  using Block = FlashBlock<Op>;
  constexpr int kWholeSteps = Op::kKeyCount / Block::kSpan;
  Block block(op);
  if (block_leaves(op, block.unit())) return;
  block.start();
  if constexpr (Op::kHasRanges) {
#pragma unroll 1
    for (int step = 0; step < block.steps(); ++step) {
      if (kWholeSteps > 0 && block.is_unmasked(step)) {
        block.template attend<Op::kKeys, false>(step);
      } else {
        block.template attend<Op::kKeys, true>(step);
      }
    }
  } else if constexpr (kWholeSteps > 0) {
#pragma unroll 1
    for (int step = 0; step < kWholeSteps; ++step) block.template attend<Op::kKeys, false>(step);
  }
  if constexpr (!Op::kHasRanges && kWholeSteps < Block::kSteps) block.template attend<Op::kLastKeys, true>(kWholeSteps);
  if constexpr (Op::kParts > 1) {
    if (!block.merge_parts()) return;
  }
  block.store();
}

}  // namespace smelt
