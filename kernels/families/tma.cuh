// Convolutions and matrix products on sm_90, warp-specialised and persistent. Two producer warps fill a ring of stages
// by TMA, one with weights and one with inputs, and the consumer warpgroups multiply. A block stays for several tiles,
// so the next one's stages fill during an epilogue.
//
// With multicast, the blocks of a cluster take tiles that lie above each other. Each loads a share of their common
// weights for all, so a stage is empty only when the consumers of all have released it.
#pragma once

#include "kernels/device/tma.cuh"
#include "kernels/families/product/result_tile.cuh"
#include "kernels/families/product/warpgroup_product.cuh"

namespace smelt {

/// One thread's way round the stages. Each has an mbarrier for being full, and one for being empty.
template <typename Op>
class StageRing {
 public:
  static constexpr int kStageBytes = (Op::kRows + Op::kColumns) * kTileRowBytes;

  SMELT_DEVICE explicit StageRing(SharedAddress memory) : memory_(memory) {}

  SMELT_DEVICE SharedAddress exchange() const { return memory_ + Op::kStages * kStageBytes; }
  SMELT_DEVICE SharedAddress exchange_barrier() const { return exchange() + ResultTile<Op>::kExchangeBytes; }
  SMELT_DEVICE SharedAddress full(int which) const { return exchange_barrier() + (1 + which) * kMbarrierBytes; }
  SMELT_DEVICE SharedAddress empty(int which) const { return full(Op::kStages + which); }

  SMELT_DEVICE int stage() const { return stage_; }
  SMELT_DEVICE SharedAddress a_tile() const { return memory_ + stage_ * kStageBytes; }
  SMELT_DEVICE SharedAddress b_tile() const { return a_tile() + Op::kRows * kTileRowBytes; }
  SMELT_DEVICE void wait_until_full() const { mbarrier_wait(full(stage_), parity_); }
  SMELT_DEVICE void wait_until_empty() const { mbarrier_wait(empty(stage_), parity_ ^ 1); }
  SMELT_DEVICE void advance() {
    if (++stage_ == Op::kStages) stage_ = 0, parity_ ^= 1;
  }

  /// For a whole consumer warp.
  SMELT_DEVICE void release(int which) const {
    sync_warp();
    if constexpr (Op::kMulticast > 1) {
      if (lane_in_warp() < Op::kMulticast) mbarrier_arrive_remote(in_block(empty(which), lane_in_warp()));
    } else {
      if (lane_in_warp() == 0) mbarrier_arrive(empty(which));
    }
  }

  /// Keeps the block alive for the releases that others have yet to send it.
  SMELT_DEVICE void drain() {
    for (int count = 0; count < Op::kStages; ++count) {
      wait_until_empty();
      advance();
    }
  }

 private:
  SharedAddress memory_;
  int stage_ = 0;
  int parity_ = 0;
};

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

/// Fills the stages for this block's steps of a term, which has those from `First` to `End` of K.
template <int Term, int First, int End, typename Op, typename Maps>
SMELT_DEVICE void produce_term(const Op& op, const Maps& maps, StageRing<Op>& ring, TilePlace<Op> place,
                               bool of_weights) {
  const int begin = TilePlace<Op>::part() * Op::kSteps;
  const int share = block_in_grid() % Op::kMulticast * (Op::kColumns / Op::kMulticast);
  constexpr int kSlab = kSlabOf<Op>, kSlabs = kSlab > 0 ? Op::kRows / kSlab : 1;
  [[maybe_unused]] int slab_rows[kSlabs];
  if constexpr (kSlab > 0) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab)
      slab_rows[slab] = minimum<int>(place.row_at(op, slab * kSlab), Op::kRowCount - kSlab);
  }
#pragma unroll 1
  for (int step = maximum<int>(begin - First, 0); step < minimum<int>(begin + Op::kSteps, End) - First; ++step) {
    const SharedAddress to = of_weights ? ring.b_tile() : ring.a_tile(), barrier = ring.full(ring.stage());
    ring.wait_until_empty();
    mbarrier_arrive_expecting(barrier, (of_weights ? Op::kColumns : Op::kRows) * kTileRowBytes);
    if (of_weights) {
      op.copy_weights(Number<Term>(), to + share * kTileRowBytes, barrier, maps[2 * Term + 1],
                      place.first_column + share, step);
    } else if constexpr (kSlab > 0) {
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab)
        op.copy_inputs(Number<Term>(), to + slab * kSlab * kTileRowBytes, barrier, maps[2 * Term], slab_rows[slab],
                       step);
    } else {
      op.copy_inputs(Number<Term>(), to, barrier, maps[2 * Term], place.first_row, step);
    }
    ring.advance();
  }
}

template <typename Op>
SMELT_DEVICE void consume(const Op& op, StageRing<Op>& ring) {
  using Tile = ResultTile<Op>;
  const int first_row = warpgroup_in_block() * Tile::kTiles * 64;
  each_tile(op, [&](TilePlace<Op> place, bool is_own) {
    Tile tile(op, place);
    wait_for_inputs();
    typename Tile::Sums sums[Tile::kTiles];
    tile.start(sums);
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < Op::kSteps; ++step) {
      ring.wait_until_full();
      start_stage_product<typename Op::T>(sums, ring.a_tile() + first_row * kTileRowBytes, ring.b_tile());
      wait_for_products<1>(sums);
      if (step > 0) ring.release(previous);
      previous = ring.stage();
      ring.advance();
    }
    wait_for_products<0>(sums);
    ring.release(previous);
    if (is_own) tile.store(sums, ring.exchange());
  });
}

/// Op has what ResultTile asks for, `copy_inputs(term, to, barrier, map, row, step)`, and `copy_weights` with a column.
/// Each term has a map for its input, and then one for its weights.
template <typename Op, typename Maps>
SMELT_DEVICE void tma_kernel(const Op& op, const Maps& maps) {
  constexpr int kConsumers = 32 * Op::kWarps;
  const int thread = thread_in_block();
  StageRing<Op> ring(tile_memory());
  if (thread == kConsumers) {
    for (int map = 0; map < 2 * Op::kTerms; ++map) prefetch_map(maps[map]);
    for (int stage = 0; stage < Op::kStages; ++stage) {
      mbarrier_init(ring.full(stage), 2);
      mbarrier_init(ring.empty(stage), Op::kWarps * Op::kMulticast);
    }
    fence_mbarrier_init();
  }
  sync_block();
  if constexpr (Op::kSplit > 1) {
    expect_async_stores(ring.exchange_barrier(), ResultTile<Op>::kExchangeBytes);
    cluster_wait();
  } else if constexpr (Op::kMulticast > 1) {
    cluster_arrive_relaxed();
    cluster_wait();
  }

  // A whole warpgroup of producers gives most of its registers to the consumers.
  constexpr bool kLends = Op::kThreads == kConsumers + 128;
  constexpr int kKept = kConsumers > 256 ? 32 : 40, kAtLaunch = 65536 / Op::kThreads / 8 * 8;
  if (thread >= kConsumers) {
    if constexpr (kLends) {
      release_registers<kKept>();
      if (thread >= kConsumers + 64) return;
    }
    const bool of_weights = thread < kConsumers + 32;
    of_weights ? launch_dependents() : wait_for_inputs();
    if (lane_in_warp() != 0) return;
    each_tile(op, [&](TilePlace<Op> place, bool /*is_own*/) {
      produce_term<0, 0, Op::kFirstTermSteps>(op, maps, ring, place, of_weights);
      if constexpr (Op::kTerms > 1) {
        produce_term<1, Op::kFirstTermSteps, Op::kSteps * Op::kSplit>(op, maps, ring, place, of_weights);
      }
    });
    if constexpr (Op::kMulticast > 1) ring.drain();
    return;
  }
  if constexpr (kLends) claim_registers<(kAtLaunch * Op::kThreads - kKept * 128) / kConsumers / 8 * 8>();
  consume(op, ring);
}

}  // namespace smelt
