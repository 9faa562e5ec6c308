// One stage of a matrix product in full f32, on the ordinary cores. The sums lie as those of the tensor cores do, so
// the pipeline and the epilogue are the same.
#pragma once

#include "kernels/device/mma.cuh"

namespace smelt {

/// Adds the product of `Tiles` times 16 rows at `a` and the warp's columns at `b`. A thread takes four terms at a time,
/// from each of its rows and columns. The lanes of a quad read the same row of A, which is a broadcast.
template <int Columns, int Tiles>
SMELT_DEVICE void add_stage_by_fma(Accumulators<Columns> (&sums)[Tiles], SharedAddress a, SharedAddress b) {
  const int row = lane_in_warp() / 4, column = lane_in_warp() % 4 * 2;
  const auto terms = [](SharedAddress from) { return load_vector<4>(shared_pointer<f32>(from)); };
#pragma unroll 2
  for (int chunk = 0; chunk < kTileRowBytes / kChunkBytes; ++chunk) {
    Vector<f32, 4> right[Columns / 4];
#pragma unroll
    for (int j = 0; j < Columns / 4; ++j)
      right[j] = terms(b + chunk_offset(column + j % 2, chunk) + j / 2 * 8 * kTileRowBytes);
#pragma unroll
    for (int i = 0; i < 2 * Tiles; ++i) {
      const Vector<f32, 4> left = terms(a + chunk_offset(row, chunk) + i * 8 * kTileRowBytes);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int j = 0; j < Columns / 4; ++j) {
          f32& sum = sums[i / 2].values[j / 2 * 4 + i % 2 * 2 + j % 2];
          sum = fmaf(left[k], right[j][k], sum);
        }
      }
    }
  }
}

}  // namespace smelt
