// Which keys the queries of a block see, where each has a range.
#pragma once

#include "kernels/device/key_range.cuh"
#include "kernels/device/tile.cuh"

namespace smelt {

template <typename Op>
struct SeenKeys {
  KeyRange<int> by_any;     ///< From the first key that a query sees to the last.
  KeyRange<int> by_all;     ///< Its `first` may lie past its `end`.
  KeyRange<int> by_row[2];  ///< Of the two queries in this thread's accumulators.
  /// Whether `by_any` may hold a key that no query sees. It cannot if each range touches the one before.
  bool may_have_gaps = false;

  /// Each warp works all this out for itself. Its own queries start at the block's number `first_row`.
  SMELT_DEVICE void survey(const Op& op, int batch, int first_query, int first_row) {
    if constexpr (decltype(op.ranges())::stride(2) == 0) {
      by_any = by_all = by_row[0] = by_row[1] = key_range_of(op, batch, 0);
    } else {
      const auto range_of = [&](int row) { return range_in_block(op, batch, first_query, row); };
#pragma unroll
      for (int half = 0; half < 2; ++half) by_row[half] = range_of(first_row + lane_in_warp() / 4 + 8 * half);
      by_any = {Op::kKeyCount, 0};
      by_all = {0, Op::kKeyCount};
      int gaps = 0;
#pragma unroll
      for (int row = 0; row < Op::kQueries; row += 32) {
        const KeyRange<int> own = range_of(row + lane_in_warp()), next = range_of(row + lane_in_warp() + 1);
        if (!own.is_empty()) by_any = {minimum(by_any.first, own.first), maximum(by_any.end, own.end)};
        by_all = {maximum(by_all.first, own.first), minimum(by_all.end, own.end)};
        gaps |= own.first > next.end || next.first > own.end;
      }
      by_any = {least(by_any.first), most(by_any.end)};
      by_all = {most(by_all.first), least(by_all.end)};
      may_have_gaps = most(gaps) != 0;
    }
  }

  /// Of a step of `Span` keys. It is even, for the terms' pairs.
  template <int Span>
  SMELT_DEVICE int first_key(int step) const {
    return (Op::kHasRanges ? by_any.first & ~1 : 0) + step * Span;
  }

  /// At least one, even if no key is seen.
  template <int Span>
  SMELT_DEVICE int steps() const {
    if constexpr (!Op::kHasRanges) return ceil_div(Op::kKeyCount, Span);
    return maximum<int>((by_any.end - first_key<Span>(0) + Span - 1) / Span, 1);
  }

  /// Whether all queries see all keys of a step.
  template <int Span>
  SMELT_DEVICE bool is_unmasked(int step) const {
    return first_key<Span>(step) >= by_all.first && first_key<Span>(step + 1) <= by_all.end;
  }

  /// So many threads write zeros over the values that no query sees, in a matrix of `Span` from the key `first` on.
  template <int Span, int Threads>
  SMELT_DEVICE void clear_unseen(const Op& op, int batch, int first_query, int first, SharedAddress values) const {
#pragma unroll 1
    for (int row = thread_in_block(); row < Span; row += Threads) {
      if (may_have_gaps ? is_seen(op, batch, first_query, first + row) : by_any.holds(first + row)) continue;
#pragma unroll 1
      for (int chunk = 0; chunk < 8 * Op::kValuePanels; ++chunk)
        store_shared(values + chunk / 8 * Span * kTileRowBytes + chunk_offset(row, chunk), Words{});
    }
  }

 private:
  SMELT_DEVICE static bool is_seen(const Op& op, int batch, int first_query, int key) {
#pragma unroll 1
    for (int row = 0; row < Op::kQueries; ++row) {
      if (range_in_block(op, batch, first_query, row).holds(key)) return true;
    }
    return false;
  }

  /// A row past the block's last query repeats that.
  SMELT_DEVICE static KeyRange<int> range_in_block(const Op& op, int batch, int first_query, int row) {
    return key_range_of(op, batch,
                        minimum<int>(first_query + minimum<int>(row, Op::kQueries - 1), Op::kQueryCount - 1));
  }

  SMELT_DEVICE static int most(int value) {
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2) value = maximum<int>(value, shuffle_xor(static_cast<u32>(value), mask));
    return value;
  }
  SMELT_DEVICE static int least(int value) { return -most(-value); }
};

}  // namespace smelt
