// Implicit GEMM: the threads of a block gather a convolution's windows and weights into the stages of a pipeline.
// A stage is a tile of A, a row for each pixel, above a tile of B, a row for each output channel.
#pragma once

#include "kernels/device/copy.cuh"
#include "kernels/families/product/result_tile.cuh"

namespace smelt {

/// Op has `input_chunk(term, group, row, chunk)` and `weight_chunk(term, group, column, chunk)`, with the term as a
/// Number: K runs over one product or two, of which the first has `kFirstTermSteps`. With `kHasPrologue` it has
/// `prologue(x, row, run)` too, which adjusts the input.
template <typename Op>
class Gather {
 public:
  using T = typename Op::T;
  using Row = typename TilePlace<Op>::Row;
  static constexpr int kStageBytes = (Op::kRows + Op::kColumns) * kTileRowBytes;

  SMELT_DEVICE Gather(const Op& op, TilePlace<Op> place, SharedAddress memory)
      : op_(op), place_(place), memory_(memory) {
    if constexpr (kSlabOf<Op> > 0) {
#pragma unroll
      for (int pass = 0; pass < kInputPasses; ++pass)
        slab_rows_[pass] = minimum<Row>(place.row_at(op, row_of(pass)), Op::kRowCount - 1);
    }
  }

  /// A stage is known by its offset.
  SMELT_DEVICE static int stage_of(int step) { return step % Op::kStages * kStageBytes; }
  SMELT_DEVICE SharedAddress a_tile(int stage) const { return memory_ + stage; }
  SMELT_DEVICE SharedAddress b_tile(int stage) const { return a_tile(stage) + Op::kRows * kTileRowBytes; }

  /// These do nothing unless `is_wanted`, and need no branch for that.
  SMELT_DEVICE void start_weights(int step, int stage, bool is_wanted = true) {
    in_term(step, [&](auto term, int chunk) {
#pragma unroll
      for (int pass = 0; pass < kWeightPasses; ++pass) {
        const int column = place_.first_column + permuted_column(row_of(0)) + permuted_column(pass * kRowsPerPass);
        copies_.template start<false>(kInputPasses + pass, own_chunk(b_tile(stage), pass),
                                      op_.weight_chunk(term, place_.group, column, chunk), is_wanted);
      }
    });
  }

  SMELT_DEVICE void start_inputs(int step, int stage, bool is_wanted = true) {
    each_input(step, stage, [&](int pass, SharedAddress to, Chunk<T> from) {
      copies_.template start<Op::kReusesInput>(pass, to, from, is_wanted);
    });
  }

  /// Works out where the windows of the first steps lie. That can go on while the kernel before this one still runs.
  SMELT_DEVICE void plan() {
#pragma unroll
    for (int step = 0; step < Op::kAhead; ++step) {
      each_input(step, stage_of(step), [&](int pass, SharedAddress to, Chunk<T> from) {
        planned_[step][pass] = in_advance(to, from.exists ? static_cast<int>(from.offset) : -1);
      });
    }
  }

  SMELT_DEVICE void start_planned_inputs(int step) {
    each_input(step, stage_of(step), [&](int pass, SharedAddress to, Chunk<T> from) {
      copy_chunk<Op::kReusesInput>(to, Chunk<T>{from.tensor, planned_[step][pass], planned_[step][pass] >= 0});
    });
  }

  /// Waits until a step's tiles are ready for all threads, given that `Pending` later ones have been started.
  template <int Pending>
  SMELT_DEVICE void wait(int step, int stage) {
    copies_.land();
    if constexpr (Op::kHasPrologue && Op::kAhead < Op::kSteps) {
      wait_for_own_copies<Pending>();
      if (Op::kWgmma || step < Op::kSteps) apply_prologue(step, stage);
    }
    wait_for_copies<Pending, Op::kWgmma>();
  }

  /// Where all steps were started at once, the prologue's loads are best in flight together too.
  SMELT_DEVICE void apply_prologue_to_all() {
    if constexpr (Op::kHasPrologue && Op::kAhead == Op::kSteps) {
      copies_.land();
      wait_for_own_copies<0>();
#pragma unroll
      for (int step = 0; step < Op::kSteps; ++step) apply_prologue(step, stage_of(step));
    }
  }

 private:
  /// Eight threads take each row. All passes have the same swizzle, so their addresses differ by constants.
  static constexpr int kRowsPerPass = Op::kThreads / 8;
  static constexpr int kInputPasses = Op::kRows / kRowsPerPass, kWeightPasses = Op::kColumns / kRowsPerPass;

  SMELT_DEVICE static int row_of(int pass) { return pass * kRowsPerPass + thread_in_block() / 8; }
  SMELT_DEVICE Row input_row(int pass) const {
    return kSlabOf<Op> > 0 ? slab_rows_[pass] : place_.first_row + row_of(pass);
  }
  SMELT_DEVICE static SharedAddress own_chunk(SharedAddress tile, int pass) {
    return tile + chunk_offset(row_of(0), thread_in_block()) + pass * kRowsPerPass * kTileRowBytes;
  }
  SMELT_DEVICE static int along_k(int step) { return TilePlace<Op>::part() * Op::kSteps + step; }
  SMELT_DEVICE static int chunk_of(int step) { return step * 8 + thread_in_block() % 8; }

  template <typename Visit>
  SMELT_DEVICE static void in_term(int step, Visit visit) {
    if (Op::kTerms == 1 || along_k(step) < Op::kFirstTermSteps) {
      visit(Number<0>(), chunk_of(along_k(step)));
    } else if constexpr (Op::kTerms > 1) {
      visit(Number<1>(), chunk_of(along_k(step) - Op::kFirstTermSteps));
    }
  }

  template <typename Visit>
  SMELT_DEVICE void each_input(int step, int stage, Visit visit) const {
    in_term(step, [&](auto term, int chunk) {
#pragma unroll
      for (int pass = 0; pass < kInputPasses; ++pass) {
        visit(pass, own_chunk(a_tile(stage), pass), op_.input_chunk(term, place_.group, input_row(pass), chunk));
      }
    });
  }

  /// A thread adjusts the chunks that it copied itself. Those past the end of K stay 0.
  SMELT_DEVICE void apply_prologue(int step, int stage) const {
    const int chunk = chunk_of(along_k(step)), run = minimum<int>(chunk, Op::kInputRuns - 1);
    f32 x[kInputPasses][8];
#pragma unroll
    for (int pass = 0; pass < kInputPasses; ++pass) {
      unpack_pairs<T>(load_shared(own_chunk(a_tile(stage), pass)), x[pass]);
      op_.prologue(x[pass], minimum<Row>(input_row(pass), Op::kRowCount - 1), run);
    }
#pragma unroll
    for (int pass = 0; pass < kInputPasses; ++pass) {
      if (chunk == run) store_shared(own_chunk(a_tile(stage), pass), pack_pairs<T>(x[pass]));
    }
  }

  const Op& op_;
  TilePlace<Op> place_;
  SharedAddress memory_;
  StageCopies<Op::kHasAsyncCopy, kInputPasses + kWeightPasses> copies_;
  int planned_[Op::kAhead][kInputPasses];
  Row slab_rows_[kInputPasses];
};

}  // namespace smelt
