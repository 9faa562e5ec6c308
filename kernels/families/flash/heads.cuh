// The rows of an attention head in shared memory, as matrices of panels.
#pragma once

#include "kernels/device/copy.cuh"
#include "kernels/device/key_range.cuh"

namespace smelt {

/// Copies rows of one head, which has `Rows` by `Columns` elements, to shared memory. Eight threads take each row.
template <int Threads, int Rows, int Columns, i64 Stride, typename T>
class HeadReader {
 public:
  SMELT_DEVICE explicit HeadReader(const T* head)
      : own_(head + (Rows < kPerPass && row() >= Rows ? 0 : row()) * Stride + (column() < Columns ? column() : 0)) {}

  /// Starts to fill a matrix of `Slots` rows from row `first` on. Zeros stand for what lies outside the head.
  /// Where `Bounded`, they also stand for the rows outside `wanted`.
  template <int Slots, bool Bounded = false>
  SMELT_DEVICE void copy(SharedAddress matrix, int first, KeyRange<int> wanted = {}) const {
    const SharedAddress to = matrix + chunk_offset(row(), thread_in_block());
#pragma unroll
    for (int slot = 0; slot < Slots; slot += kPerPass) {
      if (Slots % kPerPass != 0 && slot + row() >= Slots) continue;
#pragma unroll
      for (int panel = 0; panel < Columns; panel += kPanel) {
        const bool exists =
            (Bounded ? wanted.holds(first + slot + row()) : row() < Rows - first - slot) && column() < Columns - panel;
        copy_chunk(to + (panel / kPanel * Slots + slot) * kTileRowBytes,
                   Chunk<T>{own_, (first + slot) * Stride + panel, exists});
      }
    }
  }

 private:
  static constexpr int kPanel = kTileRowBytes / sizeof(T);
  static constexpr int kPerPass = Threads / 8;
  static_assert(kPerPass % 8 == 0, "every pass must have the same swizzle");

  SMELT_DEVICE static int row() { return static_cast<u32>(thread_in_block()) / 8 % kPerPass; }
  SMELT_DEVICE static int column() { return static_cast<u32>(thread_in_block()) % 8 * (kPanel / 8); }

  const T* own_;
};

/// The run of eight elements number `run` in a row of a matrix.
template <typename T>
SMELT_DEVICE Vector<T, 8> run_in_row(SharedAddress matrix, int panel_bytes, int row, int run) {
  const auto chunk = [&](int number) {
    return shared_pointer<T>(matrix + number / 8 * panel_bytes + chunk_offset(row, number));
  };
  if constexpr (sizeof(T) == 2) {
    return load_vector<8>(chunk(run));
  } else {
    const Vector<T, 4> low = load_vector<4>(chunk(2 * run)), high = load_vector<4>(chunk(2 * run + 1));
    return {{low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]}};
  }
}

}  // namespace smelt
