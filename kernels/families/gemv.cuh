// A few rows times a constant matrix, at the speed of memory and without tensor cores.
//
// A team of threads shares out K in chunks of 16 bytes, and takes `kColumns` columns in each of `kPasses` passes:
//
//                  turn 0          turn 1
//     member     0   1   2   3   0   1   2   3
//     vector   [   |   |   |   |   |   |   |   ]     in registers as f32, for all passes
//     column 0 [   |   |   |   |   |   |   |   ]     in registers too, and all in flight together
//     column 1 [   |   |   |   |   |   |   |   ]
//
// The first pass's weights are loaded before the wait for the previous step. A K that is too long for the registers is
// taken in `kStages`, and the vector is then read again in each pass.
//
// Columns are taken in the order of their *slots*. Where the epilogue reads two columns that are `kDistance` apart, as
// a gate or a rotary embedding does, those have neighbouring slots and so end up in one block.
#pragma once

#include "kernels/device/copy.cuh"
#include "kernels/device/reduce_scatter.cuh"
#include "kernels/families/gemv/codes.cuh"

namespace smelt {

/// As load_chunk, for weights that are read once. They are the first to leave the caches, so activations stay.
template <typename T>
SMELT_DEVICE Words stream_chunk(Chunk<T> from) {
#ifdef __CUDACC__
  Words words = {};
  asm volatile("{ .reg .pred exists; setp.ne.b32 exists, %5, 0; @exists ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
               : "l"(from.tensor + from.offset), "r"(int{from.exists}));
  return words;
#else
  return load_chunk(from);
#endif
}

/// One thread's part of the product.
template <typename Op>
class GemvShare {
 public:
  using T = typename Op::T;
  static constexpr int kRows = Op::kRows;
  static constexpr int kTurns = Op::kTurns;
  static constexpr bool kPacked = sizeof(T) == 1;
  static constexpr int kLanes = Op::kLanes;
  static constexpr int kChunks = Op::kK / kLanes;
  static constexpr int kTeams = Op::kThreads / Op::kTeam;
  static constexpr int kSlots = Op::kPasses * kTeams * Op::kColumns;  ///< Of a block.
  /// A team is a part of a warp, or else the whole block.
  static constexpr int kTeamLanes = Op::kTeam < 32 ? Op::kTeam : 32;
  static constexpr int kTeamWarps = Op::kTeam / kTeamLanes;
  static constexpr int kSums = Op::kColumns * kRows;
  static_assert(kSlots * kRows <= Op::kThreads, "a thread finishes at most one result");

  SMELT_DEVICE explicit GemvShare(const Op& op) : op_(op) {}

  /// The column of one of this block's slots. It may lie past the last.
  SMELT_DEVICE static int column_of(int own_slot) {
    const int slot = block_in_grid() * kSlots + own_slot;
    if constexpr (Op::kDistance == 0) {
      return slot;
    } else {
      const int pair = slot / 2;
      return pair + (pair / Op::kDistance + own_slot % 2) * Op::kDistance;
    }
  }

  SMELT_DEVICE void load_weights(int pass, int stage) {
    each_weight(pass, stage, [&](Words& held, Chunk<T> chunk) { held = stream_chunk(chunk); });
    if constexpr (kPacked) {
#pragma unroll
      for (int own = 0; own < Op::kColumns; ++own) {
        const int column = minimum<int>(column_of(first_slot(pass) + own), Op::kN - 1);
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn)
          blocks_[own][turn] = op_.block(column, minimum(chunk_of(stage, turn), kChunks - 1));
      }
    }
  }

  SMELT_DEVICE void prefetch_weights(int pass, int stage) {
    each_weight(pass, stage, [](Words& /*held*/, Chunk<T> chunk) {
      if (chunk.exists) prefetch(chunk.tensor + chunk.offset);
    });
  }

  /// Calls visit(row, turn, chunk). A member whose chunk lies past K is given the last.
  template <typename Visit>
  SMELT_DEVICE static void each_chunk(int stage, Visit visit) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) visit(row, turn, minimum(chunk_of(stage, turn), kChunks - 1));
    }
  }

  SMELT_DEVICE void read_vector(int stage) {
    each_chunk(stage, [&](int row, int turn, int chunk) { op_.read(x_[row][turn], row, chunk); });
    clear_excess(stage);
  }

  /// Replaces the vector, which is whole, with its norm after the Maps that follow that.
  template <typename Scales>
  SMELT_DEVICE void normalise(const Scales (&scales)[kRows][kTurns]) {
    if constexpr (Op::kCentred) {
      f32 means[kRows];
      average(means, 0, [](f32 x) { return x; });
      each_element([&](f32& x, int row, int /*turn*/) { x -= means[row]; });
      clear_excess(0);
    }
    f32 variances[kRows];
    average(variances, 1, [](f32 x) { return x * x; });
    each_chunk(0, [&](int row, int turn, int chunk) {
      op_.normalise(x_[row][turn], variances[row], scales[row][turn], row, chunk);
    });
    clear_excess(0);
  }

  /// After the vector is read, and normalised.
  SMELT_DEVICE void prepare_for_codes() {
    if constexpr (kPacked)
      each_chunk(0, [&](int row, int turn, int) { totals_[row][turn] = Codes<kLanes>::prepare(x_[row][turn]); });
  }

  SMELT_DEVICE void multiply(f32 (&sums)[kSums]) const {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        const Words& words = weights_[i / kRows][turn];
        const f32(&x)[kLanes] = x_[i % kRows][turn];
        if constexpr (kPacked) {
          sums[i] += Codes<kLanes>::dot(words, blocks_[i / kRows][turn], x, totals_[i % kRows][turn]);
        } else {
#pragma unroll
          for (int lane = 0; lane < kLanes; ++lane) sums[i] += weight_in(words, lane) * x[lane];
        }
      }
    }
  }

  /// Leaves each warp's sums of a pass in shared memory.
  SMELT_DEVICE static void share(f32 (&sums)[kSums], int pass) {
    f32* first = partials(member() / 32) + first_slot(pass) * kRows;
    reduce_scatter<kSums, kTeamLanes>(sums, [&](int place, f32 sum) { first[place] = sum; });
  }

  /// After `share` and a barrier.
  SMELT_DEVICE static f32 total(int slot, int row) {
    f32 sum = partials(0)[slot * kRows + row];
#pragma unroll
    for (int warp = 1; warp < kTeamWarps; ++warp) sum += partials(warp)[slot * kRows + row];
    return sum;
  }

 private:
  SMELT_DEVICE static int member() { return kTeams == 1 ? thread_in_block() : thread_in_block() % Op::kTeam; }
  SMELT_DEVICE static int chunk_of(int stage, int turn) { return (stage * kTurns + turn) * Op::kTeam + member(); }
  SMELT_DEVICE static bool exists(int stage, int turn) {
    return (stage * kTurns + turn + 1) * Op::kTeam <= kChunks || chunk_of(stage, turn) < kChunks;
  }
  SMELT_DEVICE static int first_slot(int pass) {
    return (pass * kTeams + (kTeams == 1 ? 0 : thread_in_block() / Op::kTeam)) * Op::kColumns;
  }

  /// Shared memory has each warp's part of the norm's two moments, and then of the results.
  SMELT_DEVICE static f32* moments(int moment) {
    return shared_pointer<f32>(shared_memory()) + moment * kTeamWarps * kRows;
  }
  SMELT_DEVICE static f32* partials(int warp) { return moments(2) + warp * kSlots * kRows; }

  SMELT_DEVICE static f32 weight_in(const Words& words, int lane) {
    if constexpr (kLanes == 4) return float_of_bits(words[lane]);
    if constexpr (kLanes == 8) return half_of<T>(words[lane / 2], lane % 2);
  }

  template <typename Visit>
  SMELT_DEVICE void each_weight(int pass, int stage, Visit visit) {
    constexpr int kStored = kChunkBytes / sizeof(T);
#pragma unroll
    for (int own = 0; own < Op::kColumns; ++own) {
      const int column = column_of(first_slot(pass) + own);
      const i64 offset = (i64{column} * kChunks + chunk_of(stage, 0)) * kStored;
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        visit(weights_[own][turn], Chunk<T>{op_.matrix().first, offset + turn * Op::kTeam * kStored,
                                            column < Op::kN && exists(stage, turn)});
      }
    }
  }

  template <typename Visit>
  SMELT_DEVICE void each_element(Visit visit) {
    each_chunk(0, [&](int row, int turn, int /*chunk*/) {
#pragma unroll
      for (f32& x : x_[row][turn]) visit(x, row, turn);
    });
  }

  SMELT_DEVICE void clear_excess(int stage) {
    each_element([&](f32& x, int /*row*/, int turn) { x = exists(stage, turn) ? x : 0; });
  }

  /// Gives every member the mean of term(element) in each row.
  template <typename Term>
  SMELT_DEVICE void average(f32 (&means)[kRows], int moment, Term term) {
#pragma unroll
    for (f32& mean : means) mean = 0;
    each_element([&](const f32& x, int row, int /*turn*/) { means[row] += term(x); });
#pragma unroll
    for (int mask = kTeamLanes / 2; mask > 0; mask /= 2) {
#pragma unroll
      for (f32& mean : means) mean += shuffle_xor(mean, mask);
    }
    if constexpr (kTeamWarps > 1) {
      f32* parts = moments(moment);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (lane_in_warp() == 0) parts[row * kTeamWarps + warp_in_block()] = means[row];
      }
      sync_block();
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        means[row] = parts[row * kTeamWarps];
#pragma unroll
        for (int warp = 1; warp < kTeamWarps; ++warp) means[row] += parts[row * kTeamWarps + warp];
      }
    }
#pragma unroll
    for (f32& mean : means) mean *= 1.0F / Op::kK;
  }

  const Op& op_;
  Words weights_[Op::kColumns][kTurns];
  CodeBlock blocks_[Op::kColumns][kTurns];
  f32 x_[kRows][kTurns][kLanes];
  f32 totals_[kRows][kTurns];
};

/// Op has `matrix()` with each column contiguous, and `read(x, row, chunk)` for the vector. With `kNormed`, that gives
/// the norm's input, and it has `load_scales(scales, row, chunk)` and `normalise(x, variance, scales, row, chunk)`.
/// A matrix of bytes comes with `block(column, chunk)`.
/// The epilogue is `load_weights(held, row, column)`, `load_activations` likewise, and `store(own, low, high, held,
/// row, column)`, which takes the sums of the column and of both in its pair.
template <typename Op>
SMELT_DEVICE void gemv_kernel(const Op& op) {
  using Share = GemvShare<Op>;
  Share share(op);
  const int slot = thread_in_block() % Share::kSlots;
  const int row = thread_in_block() / Share::kSlots;
  const int column = Share::column_of(slot);
  const bool finishes = row < Op::kRows && column < Op::kResults;

  share.load_weights(0, 0);
  [[maybe_unused]] typename Op::Scales scales[Op::kRows][Op::kTurns];
  if constexpr (Op::kNormed) {
    Share::each_chunk(0, [&](int of_row, int turn, int chunk) { op.load_scales(scales[of_row][turn], of_row, chunk); });
  }
  typename Op::Held held{};
  if (finishes) op.load_weights(held, row, column);
  if constexpr (Op::kPrefetches) share.prefetch_weights(Op::kStages > 1 ? 0 : 1, Op::kStages > 1 ? 1 : 0);
  wait_for_inputs();

  if constexpr (Op::kStages == 1) share.read_vector(0);
  // No branch, since the loads must be in flight with the vector's.
  op.load_activations(held, minimum(row, Op::kRows - 1), minimum(column, Op::kResults - 1));
  if constexpr (Op::kNormed) share.normalise(scales);
  if constexpr (Op::kStages == 1) share.prepare_for_codes();
#pragma unroll 1
  for (int pass = 0; pass < Op::kPasses; ++pass) {
    f32 sums[Share::kSums] = {};
#pragma unroll 1
    for (int stage = 0; stage < Op::kStages; ++stage) {
      if constexpr (Op::kStages > 1) share.read_vector(stage), share.prepare_for_codes();
      share.multiply(sums);
      const bool is_last = stage + 1 == Op::kStages;
      if (!is_last || pass + 1 < Op::kPasses) share.load_weights(is_last ? pass + 1 : pass, is_last ? 0 : stage + 1);
    }
    Share::share(sums, pass);
  }
  sync_block();
  if (!finishes) return;
  const f32 own = Share::total(slot, row);
  const f32 other = Op::kDistance > 0 ? Share::total(slot ^ 1, row) : own;
  op.store(own, slot % 2 == 0 ? own : other, slot % 2 == 0 ? other : own, held, row, column);
}

}  // namespace smelt
