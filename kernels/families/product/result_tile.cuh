// A block's tile of a matrix product's result, from its accumulators through the epilogue to memory.
//
// With wgmma, a warpgroup takes 64 whole rows at a time. With mma.sync, the warps form a grid that is `kWarpsAcross`
// wide, since square shares load the fewest fragments. For 128 x 128 and four warps:
//
//     wgmma       rows   0..15   w0 w0      mma.sync     rows  0..63    w0 w1
//                       16..31   w1 w1                        64..127   w2 w3
//                         ...
//                      112..127  w3 w3
#pragma once

#include "kernels/device/cluster.cuh"
#include "kernels/device/epilogue.cuh"
#include "kernels/device/mma.cuh"
#include "kernels/device/skip.cuh"

namespace smelt {

/// Where the samples of a batch end early, a tile may be made of *slabs* of `Op::kSlab` rows, from several samples.
/// Tiles are then counted as if the slabs that hold results lay side by side.
template <typename Op, typename = void>
constexpr int kSlabOf = 0;
template <typename Op>
constexpr int kSlabOf<Op, decltype(void(Op::kSlab))> = Op::kSlab;

/// Which tile a block has, and which part of K where several blocks share it.
template <typename Op>
struct TilePlace {
  using Row = IndexUpTo<i64{Op::kRowCount} + Op::kRows>;
  static constexpr int kAcross = ceil_div(8 * i64{Op::kRunCount}, Op::kColumns);
  static constexpr int kCount = ceil_div(Op::kRowCount, Op::kRows) * kAcross * Op::kGroups;

  SMELT_DEVICE static TilePlace of(int turn) {
    const int tile = Op::kBackwards ? kCount - 1 - turn : turn;
    return {tile / kAcross % Op::kGroups, static_cast<Row>(tile / (kAcross * Op::kGroups)) * Op::kRows,
            tile % kAcross * Op::kColumns};
  }
  SMELT_DEVICE static int part() { return block_in_grid() % Op::kSplit; }

  /// The product's row that the tile has at `offset`. It may be past the last.
  SMELT_DEVICE Row row_at([[maybe_unused]] const Op& op, int offset) const {
    const Row row = first_row + offset;
    if constexpr (kSlabOf<Op> > 0) return op.unit_in_turn(row / Op::kSlab) * Op::kSlab + row % Op::kSlab;
    return row;
  }

  /// What `op.skips` is asked for the whole tile. If it holds for the first slab, it does for all.
  SMELT_DEVICE int unit([[maybe_unused]] const Op& op) const {
    if constexpr (kSlabOf<Op> > 0) return minimum<Row>(row_at(op, 0), Op::kRowCount - 1) / Op::kSlab;
    return first_row / Op::kRows;
  }

  int group;
  Row first_row;
  int first_column;
};

/// Op has these, all for the run of eight columns at (group, row, run):
///
///     load_weights(held, ...), load_activations(held, ...)   start the epilogue's loads
///     finish(x, held, ...)                                   applies it
///     store(x, ...)
///
/// and `start(x, group, run)`, the first value of the accumulators. With `kSplit` blocks to a tile, they either reduce
/// their parts in a cluster, or with `kPartials` store them in the workspace for `partials_kernel`.
///
/// Unless `kResultsOfPair` is 0, a thread's runs pair up with their neighbours, and it is `finish(x, low, high, held,
/// ...)`. Where it is 1, only the low run gives results.
template <typename Op>
class ResultTile {
 public:
  using Row = typename TilePlace<Op>::Row;
  static constexpr int kWarps = Op::kWarps, kWidth = Op::kColumns / Op::kWarpsAcross;
  using Sums = Accumulators<kWidth, SumOf<typename Op::T>>;
  /// A warp's accumulators are this many of 16 rows by kWidth.
  static constexpr int kTiles = Op::kRows / 16 / (kWarps / Op::kWarpsAcross);
  static constexpr int kCluster = Op::kPartials ? 1 : Op::kSplit;
  /// Where a block of a cluster receives the others' parts. An mbarrier follows.
  static constexpr int kExchangeBytes = kCluster > 1 ? Op::kRows* Op::kColumns * 4 : 0;

  SMELT_DEVICE static int first_row(int warp, int tile) {
    if constexpr (Op::kWgmma) return (warp / 4 * kTiles + tile) * 64 + warp % 4 * 16;
    return (warp / Op::kWarpsAcross * kTiles + tile) * 16;
  }
  SMELT_DEVICE static int first_column(int warp) { return warp % Op::kWarpsAcross * kWidth; }

  /// Starts the epilogue's loads of weights, so it may come before wait_for_inputs.
  SMELT_DEVICE ResultTile(const Op& op, TilePlace<Op> place) : op_(op), place_(place) {
    if constexpr (kHasSlabs) {
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) slab_rows_[tile] = place.row_at(op, first_row(warp_in_team(), tile));
    }
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      locate(slot, [&](bool /*exists*/, auto... position) { op_.load_weights(held_[slot], position...); });
    }
  }

  /// Starts the epilogue's loads of activations, and the accumulators.
  SMELT_DEVICE void start(Sums (&sums)[kTiles]) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      locate(slot, [&](bool /*exists*/, auto... position) { op_.load_activations(held_[slot], position...); });
    }
#pragma unroll
    for (int i = 0; i < kRunsAcross; ++i) {
      f32 x[8];
      op_.start(x, place_.group, minimum<int>(run_of(warp_in_team(), i), Op::kRunCount - 1));
#pragma unroll
      for (Sums& tile : sums) tile.set_both_rows(i, x);
    }
  }

  SMELT_DEVICE void store(Sums (&sums)[kTiles], SharedAddress exchange) {
    if constexpr (kCluster > 1) scatter_parts(sums, exchange);
    store_runs<kSlots, Op::kBatch>(
        op_, [&](int turn, auto visit) { locate(slot_in(turn), visit); },
        [&](int turn, f32* x, auto... position) {
          const int slot = slot_in(turn);
          if constexpr (kCluster > 1) gather_parts(exchange, slot, x);
          if constexpr (kCluster == 1) get(sums, slot * kRunsPerSlot, x);
          if constexpr (Op::kResultsOfPair == 0) {
            op_.finish(x, held_[slot], position...);
          } else {
            f32 low[8], high[8];
            get(sums, slot * kRunsPerSlot & ~1, low);
            get(sums, slot * kRunsPerSlot | 1, high);
            op_.finish(x, low, high, held_[slot], position...);
          }
        });
  }

 private:
  static constexpr bool kHasSlabs = kSlabOf<Op> > 0;
  static_assert(!kHasSlabs || (kCluster == 1 && kSlabOf<Op> % 16 == 0));
  static constexpr int kRunsAcross = kWidth / 32, kRuns = kTiles * 2 * kRunsAcross;
  static constexpr int kRunsPerSlot = Op::kResultsOfPair == 1 ? 2 : 1;
  /// The runs that a thread finishes. Run i of all threads of a warp is a unit, and a cluster's blocks take turns at
  /// the units.
  static constexpr int kSlots = ceil_div(kRuns / kRunsPerSlot, kCluster);

  /// A block may have several teams of `kWarps`, each with a tile of its own.
  SMELT_DEVICE static int warp_in_team() { return Op::kTeams > 1 ? warp_in_block() % kWarps : warp_in_block(); }

  /// Sums of bytes are finished column by column, so that a column's scales are loaded once, and are soon let go.
  SMELT_DEVICE static int slot_in(int turn) {
    if constexpr (sizeof(typename Op::T) > 1 || kCluster > 1 || Op::kResultsOfPair > 0) return turn;
    return turn % (2 * kTiles) * kRunsAcross + turn / (2 * kTiles);
  }

  SMELT_DEVICE static void get(Sums (&sums)[kTiles], int i, f32* x) {
    sums[i / (2 * kRunsAcross)].get(i / kRunsAcross % 2, i % kRunsAcross, x);
  }

  SMELT_DEVICE int run_of(int warp, int i) const {
    return (place_.first_column + first_column(warp)) / 8 + i % kRunsAcross * 4 + thread_in_block() % 4;
  }

  template <typename Visit>
  SMELT_DEVICE void locate(int slot, Visit visit) const {
    int i = slot * kRunsPerSlot, warp = warp_in_team();
    if constexpr (kCluster > 1) {
      const int unit = (slot * kWarps + warp) * kCluster + TilePlace<Op>::part();
      i = unit / kWarps, warp = unit % kWarps;
      if (i >= kRuns) return;
    }
    constexpr bool kWholeRows = !kHasSlabs && Op::kRowCount % Op::kRows == 0;
    constexpr bool kWholeColumns = Op::kRunCount % (Op::kColumns / 8) == 0;
    const int tile = i / (2 * kRunsAcross);
    const Row row = (kHasSlabs ? slab_rows_[tile] : place_.first_row + first_row(warp, tile)) +
                    i / kRunsAcross % 2 * 8 + lane_in_warp() / 4;
    const int run = run_of(warp, i);
    visit((kWholeRows || row < Op::kRowCount) && (kWholeColumns || run < Op::kRunCount), place_.group,
          kWholeRows ? row : minimum<Row>(row, Op::kRowCount - 1),
          kWholeColumns ? run : minimum<int>(run, Op::kRunCount - 1));
  }

  SMELT_DEVICE static SharedAddress part_at(SharedAddress exchange, int share, int sender) {
    return exchange + (share * kCluster + sender) * 1024 + lane_in_warp() * 16;
  }

  /// A reduce-scatter: each unit goes to one block, which adds up its parts in a fixed order.
  SMELT_DEVICE static void scatter_parts(Sums (&sums)[kTiles], SharedAddress exchange) {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      const int unit = i * kWarps + warp_in_team();
      const SharedAddress to = in_block(part_at(exchange, unit / kCluster, TilePlace<Op>::part()), unit % kCluster);
      const SharedAddress barrier = in_block(exchange + kExchangeBytes, unit % kCluster);
      f32 x[8];
      get(sums, i, x);
      store_async(to, barrier, Vector<f32, 4>{{x[0], x[1], x[2], x[3]}});
      store_async(to + 512, barrier, Vector<f32, 4>{{x[4], x[5], x[6], x[7]}});
    }
    mbarrier_wait(exchange + kExchangeBytes, 0);
  }

  SMELT_DEVICE static void gather_parts(SharedAddress exchange, int slot, f32* x) {
#pragma unroll
    for (int sender = 0; sender < kCluster; ++sender) {
      const f32* from = shared_pointer<f32>(part_at(exchange, slot * kWarps + warp_in_team(), sender));
      const Vector<f32, 4> parts[] = {load_vector<4>(from), load_vector<4>(from + 128)};
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) {
        const f32 part = parts[lane / 4][lane % 4];
        x[lane] = sender > 0 ? add_sums<typename Op::T>(x[lane], part) : part;
      }
    }
  }

  const Op& op_;
  TilePlace<Op> place_;
  typename Op::Held held_[kSlots];
  Row slab_rows_[kTiles];
};

}  // namespace smelt
