// Two products in a row on sm_90, such as a narrow MLP, or a 3x3 convolution and the 1x1 one after it. A warpgroup
// takes 64 rows through both, and the *middle* values between them stay in its registers, `kMiddle` columns at a time.
//
// Either the middle is one such chunk, which serves all columns of the result in turn, or the result is one tile, to
// which each chunk adds. A tile's inputs then stay in their stages until the last chunk. Otherwise it is as in tma.cuh,
// but the weights have a ring of their own.
#pragma once

#include "kernels/families/tma.cuh"

namespace smelt {

/// Shared memory holds the weights or their stages, the inputs' stages, and then the mbarriers.
template <typename Op>
class TmaChainBlock {
 public:
  static constexpr int kConsumers = 32 * Op::kWarps * Op::kTeams;

  SMELT_DEVICE explicit TmaChainBlock(const Op& op) : op_(op) {}

  template <typename Maps>
  SMELT_DEVICE void set_up(const Maps& maps) const {
    if (thread_in_block() == kConsumers) {
      for (int map = 0; map < 3; ++map) prefetch_map(maps[map]);
      inputs_.set_up(1, Op::kWarps);
      weights_.set_up(1, Op::kWarps);
      turns_.set_up(Op::kWarps);
      fence_mbarrier_init();
    }
    sync_block();
  }

  /// By one thread.
  template <typename Maps>
  SMELT_DEVICE void produce_inputs(const Maps& maps) {
    each_row_of_tiles([&](int tile) {
#pragma unroll 1
      for (int step = 0; step < Op::kSteps; ++step) {
        const SharedAddress barrier = inputs_.claim(Op::kInputBytes);
        op_.copy_inputs(inputs_.tiles(), barrier, maps[0], 0, static_cast<int>(Place::of(tile).first_row), step);
        inputs_.advance();
      }
    });
  }

  /// By one thread. Weights that are kept are all one stage.
  template <typename Maps>
  SMELT_DEVICE void produce_weights(const Maps& maps) {
    if constexpr (Op::kKeepsWeights) {
      const SharedAddress barrier = weights_.claim(Op::kWeightStageBytes);
      copy_weights(maps, [&](int bytes, auto copy) { copy(next_weights(bytes).tiles, barrier); });
    } else {
      each_row_of_tiles([&](int /*tile*/) {
        copy_weights(maps, [&](int bytes, auto copy) {
          copy(weights_.tiles(), weights_.claim(bytes));
          weights_.advance();
        });
      });
    }
  }

  SMELT_DEVICE void consume() {
    int tiles_to_pass = team_;
    each_row_of_tiles([&](int first_tile) {
      if (tiles_to_pass-- > 0) return inputs_.template advance<Op::kSteps>();
      tiles_to_pass = Op::kTeams - 1;
      wait_for_inputs();
      if constexpr (Op::kKeepsWeights) weights_.wait_until_full();
      kept_ = memory_;
      Fragment middle[Op::kMiddle / 16];
      if constexpr (Op::kChunks == 1) compute_middle(middle, Place::of(first_tile), 0);
#pragma unroll 1
      for (int tile = first_tile; tile < first_tile + Place::kAcross; ++tile) {
        Tile result(op_, Place::of(tile));
        typename Tile::Sums sums[1];
        result.start(sums);
#pragma unroll 1
        for (int chunk = 0; chunk < Op::kChunks; ++chunk) {
          if constexpr (Op::kChunks > 1) compute_middle(middle, Place::of(tile), chunk);
          add_second_product(sums, middle);
        }
        result.store(sums, memory_);
      }
    });
  }

 private:
  using T = typename Op::T;
  using Place = TilePlace<Op>;
  using Tile = ResultTile<Op>;
  using Inputs = StageRing<Op::kStages, ceil_div(Op::kInputBytes, 1024) * 1024>;
  using Weights = StageRing<Op::kWeightStages, Op::kWeightStageBytes>;
  static_assert((Op::kChunks == 1 || Place::kAcross == 1) && (Op::kTeams == 1 || Op::kKeepsWeights));
  static constexpr int kTapBytes = Op::kMiddle * Op::kRowBytes;
  /// The second product's weights for a chunk and a tile are so many panels along K.
  static constexpr int kPanels = ceil_div(2 * Op::kMiddle, Op::kSecondRowBytes);
  static constexpr int kPanelBytes = Op::kColumns * Op::kSecondRowBytes;

  struct Stage {
    SharedAddress tiles;
    int number;
  };

  /// Calls `visit` with the first tile of each.
  template <typename Visit>
  SMELT_DEVICE static void each_row_of_tiles(Visit visit) {
#pragma unroll 1
    for (int down = block_in_grid(); down < Place::kCount / Place::kAcross; down += Op::kBlocks)
      visit(down * Place::kAcross);
  }

  /// Calls `place(bytes, copy)` for each piece of the weights, in the order of their use. That calls `copy(to,
  /// barrier)`.
  template <typename Maps, typename Placer>
  SMELT_DEVICE void copy_weights(const Maps& maps, Placer place) const {
#pragma unroll 1
    for (int chunk = 0; chunk < Op::kChunks; ++chunk) {
#pragma unroll 1
      for (int step = 0; step < Op::kSteps; ++step) {
        place(Op::kTaps * kTapBytes, [&](SharedAddress to, SharedAddress barrier) {
#pragma unroll 1
          for (int tap = 0; tap < Op::kTaps; ++tap)
            op_.copy_first_weights(to + tap * kTapBytes, barrier, maps[1], chunk, step, tap);
        });
      }
#pragma unroll 1
      for (int tile = 0; tile < Place::kAcross; ++tile) {
        place(kPanels * kPanelBytes, [&](SharedAddress to, SharedAddress barrier) {
#pragma unroll 1
          for (int panel = 0; panel < kPanels; ++panel)
            op_.copy_second_weights(to + panel * kPanelBytes, barrier, maps[2], 0, Place::of(tile).first_column, chunk,
                                    panel);
        });
      }
    }
  }

  SMELT_DEVICE Stage next_weights([[maybe_unused]] int bytes) {
    if constexpr (Op::kKeepsWeights) return {(kept_ += bytes) - bytes, 0};
    weights_.wait_until_full();
    const Stage stage{weights_.tiles(), weights_.stage()};
    weights_.advance();
    return stage;
  }
  SMELT_DEVICE void release_weights([[maybe_unused]] int number) const {
    if constexpr (!Op::kKeepsWeights) weights_.release(number);
  }

  SMELT_DEVICE void add_first_product(Accumulators<Op::kMiddle> (&sums)[1], int chunk) {
    const bool is_last = chunk + 1 == Op::kChunks;
    Inputs inputs = inputs_;
    int used_inputs = 0, used_weights = 0;
    const auto release = [&] {
      if (is_last) inputs.release(used_inputs);
      release_weights(used_weights);
    };
    if (chunk == 0) turns_.take();
#pragma unroll 1
    for (int step = 0; step < Op::kSteps; ++step) {
      inputs.wait_until_full();
      const Stage weights = next_weights(Op::kTaps * kTapBytes);
      const Descriptor a = describe_tile<Op::kRowBytes, Op::kEightRowsBytes>(uniform(inputs.tiles() + own_rows_));
      const Descriptor b = describe_tile<Op::kRowBytes>(uniform(weights.tiles));
      wgmma_fence();
#pragma unroll
      for (int tap = 0; tap < Op::kTaps; ++tap)
        start_products<T, Op::kRowBytes, Op::kTileBytes>(sums, a + op_.tap_offset(tap), b + tap * kTapBytes);
      wgmma_commit();
      if (chunk == 0 && step + 1 == Op::kSteps) turns_.pass();
      wait_for_products<1>(sums);
      if (step > 0) release();
      used_inputs = inputs.stage(), used_weights = weights.number;
      inputs.advance();
    }
    wait_for_products<0>(sums);
    release();
    if (is_last) inputs_ = inputs;
  }

  /// The first weights are not permuted, so that the sums lie as the fragments of the second product do.
  SMELT_DEVICE void compute_middle(Fragment (&middle)[Op::kMiddle / 16], Place place, int chunk) {
    constexpr int kSets = Op::kMiddle / 32;
    const int quarter = thread_in_block() % 4;
    Accumulators<Op::kMiddle> sums[1];
    f32 x[8];
#pragma unroll
    for (int set = 0; set < kSets; ++set) {
      op_.start_middle(x, chunk * kSets + set, quarter);
      sums[0].set_both_rows(set, x);
    }
    add_first_product(sums, chunk);
#pragma unroll
    for (int i = 0; i < 2 * kSets; ++i) {
      const int set = i / 2, half = i % 2;
      const auto row = place.first_row + warp_in_block() % Op::kWarps * 16 + 8 * half + lane_in_warp() / 4;
      sums[0].get(half, set, x);
      op_.finish_middle(x, minimum<decltype(+row)>(row, Op::kRowCount - 1), chunk * kSets + set, quarter);
      const Words pairs = pack_pairs<T>(x);
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) middle[2 * set + pair / 2].words[pair % 2 * 2 + half] = pairs[pair];
    }
  }

  /// For the columns from `First` on, in the widths that wgmma has for fragments.
  template <int First = 0>
  SMELT_DEVICE static void start_second_product(f32* sums, const Fragment& middle, Descriptor weights) {
    constexpr int kLeft = Op::kColumns - First, kWidth = kLeft >= 128 ? 128 : kLeft >= 64 ? 64 : 32;
    wgmma<T, kWidth, false>(sums + First / 2, middle, weights + First * Op::kSecondRowBytes, 1);
    if constexpr (kLeft > kWidth) start_second_product<First + kWidth>(sums, middle, weights);
  }

  SMELT_DEVICE void add_second_product(typename Tile::Sums (&sums)[1], Fragment (&middle)[Op::kMiddle / 16]) {
    const Stage weights = next_weights(kPanels * kPanelBytes);
    const Descriptor b = describe_tile<Op::kSecondRowBytes>(uniform(weights.tiles));
#pragma unroll
    for (Fragment& slice : middle) pin(slice.words);
    pin(sums[0].values);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < Op::kMiddle / 16; ++slice) {
      const int offset = 32 * slice / Op::kSecondRowBytes * kPanelBytes + 32 * slice % Op::kSecondRowBytes;
      start_second_product(sums[0].values, middle[slice], b + offset);
    }
    wgmma_commit();
    wait_for_products<0>(sums);
    release_weights(weights.number);
  }

  const Op& op_;
  const int warpgroup_ = warpgroup_in_block(), team_ = warpgroup_ / (Op::kWarps / 4);
  const int own_rows_ = warpgroup_ % (Op::kWarps / 4) * Op::kWarpgroupBytes;
  const SharedAddress memory_ = tile_memory(), barriers_ = memory_ + Op::kBarriersOffset;
  SharedAddress kept_ = memory_;
  Weights weights_{memory_, barriers_};
  Inputs inputs_{memory_ + Op::kWeightStages * Op::kWeightStageBytes, barriers_ + Weights::kBarrierBytes};
  Turns<Op::kTeams> turns_{barriers_ + Weights::kBarrierBytes + Inputs::kBarrierBytes, team_};
};

/// Op has what ResultTile asks for, of the second product, and describes the first one's inputs as for tma_kernel. Its
/// `start_middle(x, set, quarter)` and `finish_middle(x, row, set, quarter)` are for a thread's four pairs of 32
/// columns.
template <typename Op, typename Maps>
SMELT_DEVICE void tma_chain_kernel(const Op& op, const Maps& maps) {
  TmaChainBlock<Op> block(op);
  block.set_up(maps);
  take_roles<TmaChainBlock<Op>::kConsumers, Op::kThreads>(
      [&](bool of_weights) {
        of_weights ? launch_dependents() : wait_for_inputs();
        if (lane_in_warp() == 0) of_weights ? block.produce_weights(maps) : block.produce_inputs(maps);
      },
      [&] { block.consume(); });
}

}  // namespace smelt
