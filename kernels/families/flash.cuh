// FlashAttention on the tensor cores, from sm_75 on. A block takes some queries of one head through the keys that
// they see, and a warp 16 of them. With `kParts`, that many warps share the queries, and each takes other keys.
#pragma once

#include "kernels/device/skip.cuh"
#include "kernels/families/flash/online_softmax.cuh"
#include "kernels/families/flash/products.cuh"
#include "kernels/families/flash/queries.cuh"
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
        keys_(&op.keys()(block_.batch, block_.head / Op::kHeadGroup, 0, 0)),
        values_(&op.values()(block_.batch, block_.head / Op::kHeadGroup, 0, 0)) {}

  SMELT_DEVICE int unit() const { return block_.unit(); }

  SMELT_DEVICE void start() {
    const Reader<Op::kQueryCount, Op::kDepth, decltype(op_.queries())> queries(
        &op_.queries()(block_.batch, block_.head, 0, 0));
    wait_for_inputs();
    queries.template copy<Op::kQueries>(memory_, block_.first());
    if constexpr (Op::kHasRanges) seen_.survey(op_, block_.batch, block_.first(), first_row());
#pragma unroll
    for (int step = 0; step < kAhead; ++step) {
      if (!Op::kHasRanges || step < steps()) copy_step(step);
      commit_copies();
    }
  }

  /// There is at least one, so the queries have landed before the results take their place.
  SMELT_DEVICE int steps() const { return seen_.template steps<kSpan>(); }
  SMELT_DEVICE bool is_unmasked(int step) const { return seen_.template is_unmasked<kSpan>(step); }

  /// Takes in `Keys` keys. Where `Ragged`, some may lie past the last, or outside a query's range.
  template <int Keys, bool Ragged>
  SMELT_DEVICE void attend(int step) {
    constexpr int kCount = Keys / 2;
    const int first = first_key(step) + part() * Op::kKeys;
    typename Op::Terms terms[kCount / 2];
    own().template load_terms<Ragged>(terms, first);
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
    if (kAhead < kSteps && step + kAhead < steps()) copy_step(step + kAhead);
    commit_copies();
    Products::wait(scores);
    own().apply_terms(scores, terms);
    if constexpr (Ragged) own().hide(scores, first, seen_.by_row);
    softmax_.fade(softmax_.exponentiate(scores, Op::kScale * fast::kLog2E));
    Fragment weights[kCount * sizeof(T) / 16];
    softmax_.pack(scores, weights);
    Products::template by_columns<kKeyPanel>(softmax_.values, weights, keys + Op::kKeyPanels * kKeyPanel);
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

  /// The results take the place of the warp's queries.
  SMELT_DEVICE void store() const { own().store(softmax_, memory_ + first_row() * kTileRowBytes, kQueryPanel); }

 private:
  using Products = If<Op::kWgmma, WarpgroupProducts<T>, WarpProducts<T>>;
  template <int Rows, int Columns, typename Tensor>
  using Reader = HeadReader<Op::kThreads, Rows, Columns, Tensor::stride(2), T>;

  static constexpr int kAhead = Op::kStages == kSteps ? kSteps : Op::kStages - 1;
  static constexpr int kQueryPanel = Op::kQueries * kTileRowBytes, kKeyPanel = kSpan * kTileRowBytes;
  static constexpr int kPartThreads = 2 * Op::kQueries;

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

  SMELT_DEVICE int first_key(int step) const { return seen_.template first_key<kSpan>(step); }
  SMELT_DEVICE WarpQueries<Op> own() const { return {op_, block_.batch, block_.head, block_.first() + first_row()}; }

  /// A value between two queries' ranges may be NaN, which a weight of 0 would not hide.
  SMELT_DEVICE void clear_unseen_values(int step) const {
    seen_.template clear_unseen<kSpan, Op::kThreads>(op_, block_.batch, block_.first(), first_key(step),
                                                     stage(step) + Op::kKeyPanels * kKeyPanel);
    wait_for_copies<kAhead - 1, Op::kWgmma>();
  }

  const Op& op_;
  const SharedAddress memory_ = tile_memory();
  const QueryBlock<Op> block_{static_cast<u32>(block_in_grid())};
  const Reader<Op::kKeyCount, Op::kDepth, decltype(op_.keys())> keys_;
  const Reader<Op::kKeyCount, Op::kWidth, decltype(op_.values())> values_;
  OnlineSoftmax<T, Op::kPaddedWidth, Op::kHasLogits, Op::kGuarded> softmax_;
  SeenKeys<Op> seen_;
};

/// Op has the tensors `queries()`, `keys()` and `values()`, and what WarpQueries asks for.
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
