// Softmax and norms. A team takes one row or a few, in chunks of `kLanes` elements. With `kCached`, a member reads its
// share once and keeps it in registers.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// A member's share of one row. Op has `read(x, row, chunk)`.
template <typename Op>
class RowShare {
 public:
  using Real = typename Op::Real;
  using Team = typename Op::Team;
  using Row = IndexUpTo<Op::kRowCount + Op::kThreads * Op::kRowsEach>;
  using ChunkNumber = IndexUpTo<Op::kChunks + Team::kSize>;
  static constexpr ChunkNumber kTurns = ceil_div(Op::kChunks, Team::kSize);
  static constexpr int kKeptTurns = Op::kCached ? kTurns : 1;

  /// Calls visit(slot, chunk) for each of the member's chunks. The slot is below kKeptTurns.
  template <typename Visit>
  SMELT_DEVICE static void each_chunk(Visit visit) {
    const auto take = [&](int slot, ChunkNumber turn) {
      const ChunkNumber chunk = turn * Team::kSize + Team::member();
      if (chunk < Op::kChunks) visit(slot, chunk);
    };
    if constexpr (Op::kCached) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) take(turn, turn);
    } else {
      for (ChunkNumber turn = 0; turn < kTurns; ++turn) take(0, turn);
    }
  }

  SMELT_DEVICE void open(const Op& op, Row row) {
    row_ = row;
    if constexpr (Op::kCached) each_chunk([&](int slot, ChunkNumber chunk) { op.read(kept_[slot], row, chunk); });
  }

  SMELT_DEVICE Row row() const { return row_; }

  /// Calls visit(x, slot, chunk) with the elements of each chunk.
  template <typename Visit>
  SMELT_DEVICE void each(const Op& op, Visit visit) {
    each_chunk([&](int slot, ChunkNumber chunk) {
      if constexpr (!Op::kCached) op.read(kept_[slot], row_, chunk);
      visit(kept_[slot], slot, chunk);
    });
  }

  /// Combines term(element) over the whole row. The whole block must call it.
  template <typename Accumulator, typename Term>
  SMELT_DEVICE Real reduce(const Op& op, Term term) {
    Accumulator whole[1];
    each(op, [&](const Real* x, int /*slot*/, ChunkNumber /*chunk*/) {
      Accumulator part{term(x[0])};
#pragma unroll
      for (int lane = 1; lane < Op::kLanes; ++lane) part.merge({term(x[lane])});
      whole[0].merge(part);
    });
    Team::merge(whole);
    return whole[0].value;
  }

 private:
  Row row_;
  Real kept_[kKeptTurns][Op::kLanes];
};

/// Op has `load_weights(held, chunk)` and `store(x, centre, spread, held, row, chunk)`. For a softmax, the centre is
/// the maximum and the spread is the sum of `power(element, centre)`. For a norm they are the mean, or 0, and the
/// variance.
template <typename Op>
SMELT_DEVICE void rows_kernel(const Op& op) {
  using Real = typename Op::Real;
  using Share = RowShare<Op>;
  using Row = typename Share::Row;
  if (block_leaves(op, block_in_grid()) || Item<Op>::is_idle()) return;
  typename Op::Held held[Share::kKeptTurns];
  if constexpr (Op::kCached) Share::each_chunk([&](int slot, int chunk) { op.load_weights(held[slot], chunk); });
  wait_for_inputs();

  const Row first_row = static_cast<Row>(Item<Op>::number()) * Op::kRowsEach;
  Share shares[Op::kRowsEach];
#pragma unroll
  for (int own = 0; own < Op::kRowsEach; ++own) {
    shares[own].open(op, own > 0 ? minimum<Row>(first_row + own, Op::kRowCount - 1) : first_row);
  }
#pragma unroll
  for (int own = 0; own < Op::kRowsEach; ++own) {
    Share& share = shares[own];
    const auto itself = [](Real x) { return x; };
    Real centre = 0, spread;
    if constexpr (Op::kSoftmax) {
      centre = share.template reduce<Max<Real>>(op, itself);
      spread = share.template reduce<Sum<Real>>(op, [&](Real x) { return op.power(x, centre); });
    } else {
      if constexpr (Op::kCentred) centre = share.template reduce<Sum<Real>>(op, itself) / Op::kLength;
      spread = share.template reduce<Sum<Real>>(op, [&](Real x) { return (x - centre) * (x - centre); }) / Op::kLength;
    }
    if (Item<Op>::is_spare() || (own > 0 && first_row + own >= Op::kRowCount)) continue;
    share.each(
        op, [&](const Real* x, int slot, auto chunk) { op.store(x, centre, spread, held[slot], share.row(), chunk); });
  }
}

}  // namespace smelt
