// The two products of attention, Q K^T and P V. A is in registers, and B is a matrix of panels in shared memory.
#pragma once

#include "kernels/device/wgmma.cuh"

namespace smelt {

/// A warp's products, by mma.sync.
template <typename T>
struct WarpProducts {
  /// Sets `d` to `a` times the transpose of the matrix `b`.
  template <int Count, int Steps>
  SMELT_DEVICE static void by_rows(f32 (&d)[Count], Fragment (&a)[Steps], SharedAddress b, int panel_bytes) {
#pragma unroll
    for (int i = 0; i < Count; ++i) d[i] = 0;
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
#pragma unroll
      for (int i = 0; i < Count; i += 8) {
        const Fragment right = rounded<T>(load_fragment(b, panel_bytes, 2 * i, step));
        mma<T>(d + i, a[step], right.words[0], right.words[2]);
        mma<T>(d + i + 4, a[step], right.words[1], right.words[3]);
      }
    }
  }

  /// Adds `a` times the matrix `b` to `d`. In TF32, `a` has its columns as accumulators do: 2c and 2c + 1, for c and c
  /// + 4.
  template <int PanelBytes, int Count, int Steps>
  SMELT_DEVICE static void by_columns(f32 (&d)[Count], Fragment (&a)[Steps], SharedAddress b) {
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
#pragma unroll
      for (int i = 0; i < Count; i += 8) {
        const Fragment right = columns_of(b, PanelBytes, step, i / 8);
        mma<T>(d + i, a[step], right.words[0], right.words[1]);
        mma<T>(d + i + 4, a[step], right.words[2], right.words[3]);
      }
    }
  }

  /// Must come between a product and any use of its accumulators.
  template <int Count>
  SMELT_DEVICE static void wait(f32 (& /*d*/)[Count]) {}

 private:
  /// Two B operands: 16 columns of the rows of one step.
  SMELT_DEVICE static Fragment columns_of(SharedAddress b, int panel_bytes, int step, int group) {
    if constexpr (sizeof(T) == 2) {
      return load_fragment<true>(b, panel_bytes, 16 * step, group);
    } else {
      // No instruction transposes floats. These loads meet no bank twice.
      const int g = static_cast<u32>(thread_in_block()) % 32 / 4, c = static_cast<u32>(thread_in_block()) % 4;
      const SharedAddress rows = b + group / 2 * panel_bytes + 8 * step * kTileRowBytes;
      Fragment right;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        right.words[i] = shared_pointer<u32>(rows + chunk_offset(2 * c + i % 2, 4 * group + i / 2 * 2 + g / 4))[g % 4];
      }
      return rounded<T>(right);
    }
  }
};

/// The same for the four warps of a warpgroup together, by wgmma. `by_columns` takes whole panels.
template <typename T>
struct WarpgroupProducts {
  template <int Count, int Steps>
  SMELT_DEVICE static void by_rows(f32 (&d)[Count], Fragment (&a)[Steps], SharedAddress b, int panel_bytes) {
    begin(d, a);
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      const Descriptor first = describe_tile(b) + (step / 4 * panel_bytes + step % 4 * 32);
      in_pieces<2 * Count>([&](auto columns, int column) {
        wgmma<T, decltype(columns)::kValue, false>(d + column / 2, a[step], first + column * kTileRowBytes, step > 0);
      });
    }
    wgmma_commit();
  }

  template <int PanelBytes, int Count, int Steps>
  SMELT_DEVICE static void by_columns(f32 (&d)[Count], Fragment (&a)[Steps], SharedAddress b) {
    begin(d, a);
    const Descriptor first = describe_tile<kTileRowBytes, 8 * kTileRowBytes, PanelBytes>(b);
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      in_pieces<2 * Count>([&](auto columns, int column) {
        const int offset = column / 64 * PanelBytes + 16 * step * kTileRowBytes;
        wgmma<T, decltype(columns)::kValue, true>(d + column / 2, a[step], first + offset, true);
      });
    }
    wgmma_commit();
  }

  /// For all products but the last `Pending`.
  template <int Pending = 0, int Count>
  SMELT_DEVICE static void wait(f32 (&d)[Count]) {
    wgmma_wait<Pending>();
    pin(d);
  }

 private:
  /// Calls `visit(columns, first)` for the widest products that make up so many columns.
  template <int Columns, typename Visit>
  SMELT_DEVICE static void in_pieces(Visit visit, int first = 0) {
    constexpr int kPiece = Columns >= 128 ? 128 : Columns >= 64 ? 64 : Columns;
    visit(Number<kPiece>(), first);
    if constexpr (Columns > kPiece) in_pieces<Columns - kPiece>(visit, first + kPiece);
  }

  template <int Count, int Steps>
  SMELT_DEVICE static void begin(f32 (&d)[Count], Fragment (&a)[Steps]) {
    pin(d);
#pragma unroll
    for (int i = 0; i < 4 * Steps; ++i) pin(a[i / 4].words[i % 4]);
    wgmma_fence();
  }
};

}  // namespace smelt
