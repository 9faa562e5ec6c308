// Convolutions and matrix products on sm_90, warp-specialised and persistent. Two producer warps fill a ring of stages
// by TMA, one with weights and one with inputs, and the consumer warpgroups multiply. A block stays for several tiles,
// so the next one's stages fill during an epilogue. With `kTeams`, the next one is also multiplied then, by another
// team of warpgroups.
//
// A stage's inputs may be a patch of an image with its halo. They then serve `kTaps` taps, each of which starts at
// another row of the patch.
//
// With multicast, the blocks of a cluster take tiles that lie above each other, and each loads a share of their common
// weights for all. With `kKeepsWeights`, a block's tiles all have the same weights, which it loads once.
#pragma once

#include "kernels/device/ring.cuh"
#include "kernels/device/tma.cuh"
#include "kernels/families/product/result_tile.cuh"
#include "kernels/families/product/warpgroup_product.cuh"

namespace smelt {

/// Calls `visit(place, is_own)`. Where no tile is left for a block of a multicast, it repeats its neighbour's.
template <typename Op, typename Visit>
SMELT_DEVICE void each_tile([[maybe_unused]] const Op& op, Visit visit) {
  constexpr int kAcross = TilePlace<Op>::kAcross, kDown = TilePlace<Op>::kCount / kAcross;
  constexpr int kCluster = Op::kSplit * Op::kMulticast, kTurns = ceil_div(kDown, Op::kMulticast) * kAcross;
#pragma unroll 1
  for (int turn = block_in_grid() / kCluster; turn < kTurns; turn += Op::kBlocks / kCluster) {
    const int down = turn / kAcross * Op::kMulticast + block_in_grid() % Op::kMulticast;
    TilePlace<Op> place =
        TilePlace<Op>::of(Op::kMulticast > 1 ? minimum<int>(down, kDown - 1) * kAcross + turn % kAcross : turn);
    if constexpr (kSlabOf<Op> > 0) {
      if (op.skips(place.unit(op))) continue;
    } else if constexpr (Skipping<Op>::kIsOn) {
      const int unit = op.unit_in_turn(place.first_row / Op::kRows);
      place.first_row = unit * Op::kRows;
      if (place.first_row >= Op::kRowCount || op.skips(unit)) continue;
    }
    visit(place, kDown % Op::kMulticast == 0 || down < kDown);
  }
}

/// Shared memory holds any weights that are kept, the stages, the exchange of split-K, and then the mbarriers.
template <typename Op>
class TmaBlock {
 public:
  static constexpr int kConsumers = 32 * Op::kWarps * Op::kTeams;

  SMELT_DEVICE explicit TmaBlock(const Op& op) : op_(op) {}

  template <typename Maps>
  SMELT_DEVICE void set_up(const Maps& maps) const {
    if (thread_in_block() == kConsumers) {
      for (int map = 0; map < 2 * Op::kTerms; ++map) prefetch_map(maps[map]);
      ring_.set_up(Op::kKeepsWeights ? 1 : 2, Op::kWarps);
      turns().set_up(Op::kWarps);
      if constexpr (Op::kKeepsWeights) mbarrier_init(kept_barrier(), 1);
      fence_mbarrier_init();
    }
    sync_block();
    if constexpr (Op::kSplit > 1) {
      expect_async_stores(exchange() + Tile::kExchangeBytes, Tile::kExchangeBytes);
      cluster_wait();
    } else if constexpr (Op::kMulticast > 1) {
      cluster_arrive_relaxed();
      cluster_wait();
    }
  }

  /// By one thread for the weights, and one for the inputs.
  template <typename Maps>
  SMELT_DEVICE void produce(const Maps& maps, bool of_weights) {
    if (Op::kKeepsWeights && of_weights) {
      mbarrier_arrive_expecting(kept_barrier(), kKeptBytes);
      SharedAddress to = memory_;
      const auto place = TilePlace<Op>::of(block_in_grid());
      each_step([&](auto term, int step) {
        copy_weights(term, to, kept_barrier(), maps, place, step);
        to += kWeightBytes;
      });
      mbarrier_wait(kept_barrier(), 0);  // The consumers may skip all their tiles.
      return;
    }
    each_tile(op_, [&](TilePlace<Op> place, bool /*is_own*/) {
      int first_rows[kSlabs] = {static_cast<int>(place.first_row)};
      if constexpr (kSlab > 0) {
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab)
          first_rows[slab] = minimum<int>(place.row_at(op_, slab * kSlab), Op::kRowCount - kSlab);
      }
      each_step([&](auto term, int step) {
        const SharedAddress barrier = ring_.claim(of_weights ? kWeightBytes : Op::kInputBytes);
        if (!Op::kKeepsWeights && of_weights) {
          copy_weights(term, ring_.tiles() + kInputRoom, barrier, maps, place, step);
        } else {
#pragma unroll
          for (int slab = 0; slab < kSlabs; ++slab) {
            op_.copy_inputs(term, ring_.tiles() + slab * kSlab * Op::kRowBytes, barrier,
                            maps[2 * decltype(term)::kValue], place.group, first_rows[slab], step);
          }
        }
        ring_.advance();
      });
    });
    if constexpr (Op::kMulticast > 1) ring_.drain();
  }

  SMELT_DEVICE void consume() {
    const int rows = warpgroup_in_block() % (Op::kWarps / 4) * Op::kWarpgroupBytes;
    Turns<Op::kTeams> turn = turns();
    int tiles_to_pass = team();
    each_tile(op_, [&](TilePlace<Op> place, bool is_own) {
      if constexpr (Op::kTeams > 1) {
        if (tiles_to_pass-- > 0) return ring_.template advance<Op::kSteps>();
        tiles_to_pass = Op::kTeams - 1;
      }
      Tile tile(op_, place);
      wait_for_inputs();
      typename Tile::Sums sums[Tile::kTiles];
      tile.start(sums);
      if constexpr (Op::kKeepsWeights) mbarrier_wait(kept_barrier(), 0);
      // A team that looked ahead of its turn would take an earlier phase of a stage for its own.
      turn.take();
      if constexpr (Op::kSteps == 1 && Op::kTeams > 1) {
        // Without a loop, ptxas would set the sums among the products, and then wait for each.
#pragma unroll
        for (typename Tile::Sums& own : sums) pin(own.values);
      }
      int previous = 0;
#pragma unroll 1
      for (int step = 0; step < Op::kSteps; ++step) {
        ring_.wait_until_full();
        const SharedAddress tiles = Op::kTeams > 1 ? uniform(ring_.tiles()) : ring_.tiles();
        multiply(sums, tiles + rows, Op::kKeepsWeights ? uniform(memory_ + step * kWeightBytes) : tiles + kInputRoom);
        if (step + 1 == Op::kSteps) turn.pass();
        wait_for_products<1>(sums);
        if (step > 0) ring_.release(previous);
        previous = ring_.stage();
        ring_.advance();
      }
      wait_for_products<0>(sums);
      ring_.release(previous);
      if (is_own) tile.store(sums, exchange());
    });
  }

 private:
  using Tile = ResultTile<Op>;
  static constexpr int kSlab = kSlabOf<Op>, kSlabs = kSlab > 0 ? Op::kRows / kSlab : 1;
  static constexpr int kTapBytes = Op::kColumns * Op::kRowBytes, kWeightBytes = Op::kTaps * kTapBytes;
  static constexpr int kInputRoom = ceil_div(Op::kInputBytes, 1024) * 1024;
  static constexpr int kKeptBytes = Op::kKeepsWeights ? Op::kSteps * kWeightBytes : 0;
  static constexpr int kStageBytes = kInputRoom + (Op::kKeepsWeights ? 0 : kWeightBytes);
  using Ring = StageRing<Op::kStages, kStageBytes, Op::kMulticast>;

  SMELT_DEVICE static int team() { return Op::kTeams > 1 ? warpgroup_in_block() / (Op::kWarps / 4) : 0; }

  SMELT_DEVICE SharedAddress exchange() const { return memory_ + kKeptBytes + Op::kStages * kStageBytes; }
  SMELT_DEVICE SharedAddress kept_barrier() const { return exchange() + Tile::kExchangeBytes + kMbarrierBytes; }
  SMELT_DEVICE SharedAddress ring_barriers() const { return kept_barrier() + kMbarrierBytes; }
  SMELT_DEVICE Turns<Op::kTeams> turns() const { return {ring_barriers() + Ring::kBarrierBytes, team_}; }

  /// Calls `visit(term, step)` for this block's part of K.
  template <typename Visit>
  SMELT_DEVICE static void each_step(Visit visit) {
    const auto of_term = [&](auto term, int first, int end) {
      const int begin = TilePlace<Op>::part() * Op::kSteps;
#pragma unroll 1
      for (int step = maximum<int>(begin - first, 0); step < minimum<int>(begin + Op::kSteps, end) - first; ++step)
        visit(term, step);
    };
    of_term(Number<0>(), 0, Op::kFirstTermSteps);
    if constexpr (Op::kTerms > 1) of_term(Number<1>(), Op::kFirstTermSteps, Op::kSteps * Op::kSplit);
  }

  template <typename Term, typename Maps>
  SMELT_DEVICE void copy_weights(Term term, SharedAddress to, SharedAddress barrier, const Maps& maps,
                                 TilePlace<Op> place, int step) const {
    const int share = block_in_grid() % Op::kMulticast * (Op::kColumns / Op::kMulticast);
#pragma unroll 1
    for (int tap = 0; tap < Op::kTaps; ++tap) {
      op_.copy_weights(term, to + tap * kTapBytes + share * Op::kRowBytes, barrier, maps[2 * Term::kValue + 1],
                       place.group, place.first_column + share, step, tap);
    }
  }

  SMELT_DEVICE void multiply(typename Tile::Sums (&sums)[Tile::kTiles], SharedAddress inputs,
                             SharedAddress weights) const {
    if constexpr (kIsE4m3<typename Op::T>) {
      start_stage_product<e4m3>(sums, inputs, weights);
    } else {
      const Descriptor a = describe_tile<Op::kRowBytes, Op::kEightRowsBytes>(inputs);
      const Descriptor b = describe_tile<Op::kRowBytes>(weights);
      wgmma_fence();
#pragma unroll
      for (int tap = 0; tap < Op::kTaps; ++tap) {
        start_products<typename Op::T, Op::kRowBytes, Op::kTileBytes>(sums, a + op_.tap_offset(tap),
                                                                      b + tap * kTapBytes);
      }
      wgmma_commit();
    }
  }

  const Op& op_;
  const int team_ = team();
  const SharedAddress memory_ = tile_memory();
  Ring ring_{memory_ + kKeptBytes, ring_barriers()};
};

/// Op has what ResultTile asks for, `copy_inputs(term, to, barrier, map, group, row, step)`, and `copy_weights` with a
/// column and then a tap. Each term has a map for its input, and then one for its weights.
///
/// Within a stage's inputs, eight rows lie `kEightRowsBytes` from the next eight, 64 lie `kTileBytes` from the next 64
/// of that warpgroup, and a warpgroup's `kWarpgroupBytes` from the next one's. `tap_offset(tap)` moves them all.
template <typename Op, typename Maps>
SMELT_DEVICE void tma_kernel(const Op& op, const Maps& maps) {
  TmaBlock<Op> block(op);
  block.set_up(maps);
  take_roles<TmaBlock<Op>::kConsumers, Op::kThreads>(
      [&](bool of_weights) {
        of_weights ? launch_dependents() : wait_for_inputs();
        if (lane_in_warp() == 0) block.produce(maps, of_weights);
      },
      [&] { block.consume(); });
}

}  // namespace smelt
