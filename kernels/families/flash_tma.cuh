// FlashAttention on sm_90, warp-specialised and persistent. A producer warp fills a ring of stages by TMA, and each
// warpgroup takes 64 queries through the keys. It starts the scores of one step together with the weighted values of
// the step before, and works out the softmax while those are multiplied, and the other warpgroups' products.
//
// So the stages hold, in this order:   queries, keys 0, keys 1, values 0, keys 2, values 1, ..., the last values
#pragma once

#include "kernels/device/ring.cuh"
#include "kernels/device/skip.cuh"
#include "kernels/device/tma.cuh"
#include "kernels/families/flash/online_softmax.cuh"
#include "kernels/families/flash/products.cuh"
#include "kernels/families/flash/queries.cuh"
#include "kernels/families/flash/seen_keys.cuh"

namespace smelt {

/// Shared memory holds the stages, the results on their way out, and then the mbarriers.
template <typename Op>
class FlashTmaBlock {
 public:
  static constexpr int kConsumers = 2 * Op::kQueries;

  SMELT_DEVICE explicit FlashTmaBlock(const Op& op) : op_(op) {}

  template <typename Maps>
  SMELT_DEVICE void set_up(const Maps& maps) const {
    if (thread_in_block() == kConsumers) {
      for (int map = 0; map < 3; ++map) prefetch_map(maps[map]);
      ring_.set_up(1, kConsumers / 32);
      turns_.set_up(4);
      mbarrier_init(cleared_barrier(), kConsumers / 32);
      fence_mbarrier_init();
    }
    sync_block();
    wait_for_inputs();
  }

  /// By one warp. The maps are those of the queries, the keys and the values.
  template <typename Maps>
  SMELT_DEVICE void produce(const Maps& maps) {
    each_block_of_queries([&](QueryBlock<Op> queries) {
      const auto copy = [&](int map, int rows, int panels, int first) {
        const int head = map == 0 ? queries.head : queries.head / Op::kHeadGroup;
        const SharedAddress barrier = ring_.claim(panels * rows * kTileRowBytes);
#pragma unroll
        for (int panel = 0; panel < panels; ++panel) {
          copy_box(ring_.tiles() + panel * rows * kTileRowBytes, barrier, maps[map],
                   {64 * panel, first, head, queries.batch, 0});
        }
        ring_.advance();
      };
      if (lane_in_warp() == 0) {
        copy(0, Op::kQueries, Op::kKeyPanels, queries.first());
#pragma unroll 1
        for (int step = 0; step <= steps(); ++step) {
          if (step < steps()) copy(1, Op::kKeys, Op::kKeyPanels, first_key(step));
          if (step > 0) copy(2, Op::kKeys, Op::kValuePanels, first_key(step - 1));
        }
      }
      sync_warp();
    });
  }

  SMELT_DEVICE void consume() {
    const SharedAddress own_results = results() + first_row() * kTileRowBytes;
    each_block_of_queries([&](QueryBlock<Op> block) {
      const WarpQueries<Op> own{op_, block.batch, block.head, block.first() + first_row()};
      Fragment queries[Op::kDepthSlices];
      const Stage with_queries = next_stage();
#pragma unroll
      for (int i = 0; i < Op::kDepthSlices; ++i)
        queries[i] = load_fragment(with_queries.tiles, kQueryPanel, first_row(), i);

      Softmax softmax;
      f32 scores[Op::kKeys / 2] = {};
      Fragment weights[Op::kKeys / 16];
      const auto attend = [&](auto is_first, int step) {
        constexpr bool kIsFirst = decltype(is_first)::kValue;
        typename Op::Terms terms[Op::kKeys / 4];
        own.template load_terms<Op::kHasRanges || Op::kKeyCount % Op::kKeys != 0>(terms, first_key(step));
        const Stage keys = next_stage(), values = kIsFirst ? keys : next_values(block, step - 1);
        turns_.take();
        Products::by_rows(scores, queries, keys.tiles, kKeyPanel);
        if constexpr (!kIsFirst) Products::template by_columns<kKeyPanel>(softmax.values, weights, values.tiles);
        turns_.pass();
        Products::template wait<kIsFirst ? 0 : 1>(scores);
        // Only now are the queries known to have been read: an arrival can overtake loads that wait their turn.
        if constexpr (kIsFirst) ring_.release(with_queries.number);
        ring_.release(keys.number);
        own.apply_terms(scores, terms);
        if (!is_unmasked(step)) own.hide(scores, first_key(step), seen_.by_row);
        const Vector<f32, 2> fades = softmax.template exponentiate<true>(scores, Op::kScale * fast::kLog2E);
        if constexpr (!kIsFirst) {
          // Without this, ptxas waits first and works out the softmax afterwards.
          finish_now(own_results + 4 * lane_in_warp(), softmax.weight[0] + softmax.weight[1]);
          Products::wait(softmax.values);
          ring_.release(values.number);
          if (ballot(fades[0] != 1 || fades[1] != 1) != 0) softmax.fade(fades);
        }
        softmax.pack(scores, weights);
      };
      attend(Number<1>(), 0);
#pragma unroll 1
      for (int step = 1; step < steps(); ++step) attend(Number<0>(), step);
      const Stage values = next_values(block, steps() - 1);
      Products::template by_columns<kKeyPanel>(softmax.values, weights, values.tiles);
      Products::wait(softmax.values);
      ring_.release(values.number);
      own.store(softmax, own_results, kQueryPanel);
      sync_warp();
    });
  }

 private:
  using Products = WarpgroupProducts<typename Op::T>;
  using Softmax = OnlineSoftmax<typename Op::T, Op::kPaddedWidth, Op::kHasLogits, Op::kGuarded>;
  using Ring = StageRing<Op::kStages, Op::kStageBytes>;
  static constexpr int kQueryPanel = Op::kQueries * kTileRowBytes, kKeyPanel = Op::kKeys * kTileRowBytes;

  struct Stage {
    SharedAddress tiles;
    int number;
  };

  SMELT_DEVICE static int first_row() { return warp_in_block() * 16; }
  SMELT_DEVICE SharedAddress results() const { return memory_ + Op::kStages * Op::kStageBytes; }
  SMELT_DEVICE SharedAddress cleared_barrier() const { return results() + Op::kValuePanels * kQueryPanel; }

  /// The blocks of the grid go through them back and forth, which evens out shares that grow shorter.
  template <typename Visit>
  SMELT_DEVICE void each_block_of_queries(Visit visit) {
#pragma unroll 1
    for (int round = 0; round < ceil_div(Op::kQueryBlocks, Op::kBlocks); ++round) {
      const int number = round * Op::kBlocks + (round % 2 == 0 ? block_in_grid() : Op::kBlocks - 1 - block_in_grid());
      if (number >= Op::kQueryBlocks) return;
      const QueryBlock<Op> queries(number);
      if constexpr (Skipping<Op>::kIsOn) {
        if (op_.skips(queries.unit())) continue;
      }
      if constexpr (Op::kHasRanges) seen_.survey(op_, queries.batch, queries.first(), first_row());
      visit(queries);
    }
  }

  SMELT_DEVICE int first_key(int step) const { return seen_.template first_key<Op::kKeys>(step); }
  SMELT_DEVICE int steps() const { return seen_.template steps<Op::kKeys>(); }
  SMELT_DEVICE bool is_unmasked(int step) const {
    if constexpr (Op::kHasRanges) return seen_.template is_unmasked<Op::kKeys>(step);
    return Op::kKeyCount % Op::kKeys == 0 || step + 1 < steps();
  }

  SMELT_DEVICE Stage next_stage() {
    ring_.wait_until_full();
    const Stage stage{ring_.tiles(), ring_.stage()};
    ring_.advance();
    return stage;
  }

  /// A value that no query sees may be NaN, which a weight of 0 would not hide. TMA gives zeros only past the last.
  SMELT_DEVICE Stage next_values([[maybe_unused]] QueryBlock<Op> block, [[maybe_unused]] int step) {
    const Stage stage = next_stage();
    if constexpr (Op::kHasRanges) {
      const int first = first_key(step), end = minimum<int>(first + Op::kKeys, Op::kKeyCount);
      if (!seen_.may_have_gaps && first >= seen_.by_any.first && end <= seen_.by_any.end) return stage;
      seen_.template clear_unseen<Op::kKeys, kConsumers>(op_, block.batch, block.first(), first, stage.tiles);
      fence_async_proxy();
      warp_arrives(cleared_barrier());
      mbarrier_wait(cleared_barrier(), cleared_parity_);
      cleared_parity_ ^= 1;
    }
    return stage;
  }

  const Op& op_;
  const SharedAddress memory_ = tile_memory();
  Ring ring_{memory_, cleared_barrier() + kMbarrierBytes};
  Turns<Op::kQueries / 64> turns_{cleared_barrier() + kMbarrierBytes + Ring::kBarrierBytes, warpgroup_in_block()};
  SeenKeys<Op> seen_;
  int cleared_parity_ = 0;
};

/// Op has what WarpQueries asks for.
template <typename Op, typename Maps>
SMELT_DEVICE void flash_tma_kernel(const Op& op, const Maps& maps) {
  FlashTmaBlock<Op> block(op);
  block.set_up(maps);
  take_roles<FlashTmaBlock<Op>::kConsumers, Op::kThreads>(
      [&](bool is_first) {
        if (is_first) block.produce(maps);
      },
      [&] { block.consume(); });
}

}  // namespace smelt
