// One stage of a matrix product by wgmma: a tile of A above a tile of B, each 128 bytes along K.
#pragma once

#include "kernels/device/wgmma.cuh"

namespace smelt {

/// Hopper sums 8-bit floats in about 14 bits. So each stage's product is awaited, and promoted: added to the sums in
/// f32.
template <int Columns>
SMELT_DEVICE void add_promoted(Accumulators<Columns>& sums, Descriptor a, Descriptor b) {
  // The zeros are never read. Without them two calls share registers in the PTX, and ptxas 13.0 takes the sums of the
  // second for those of the first.
  f32 part[Columns / 2] = {};
  pin(part);
  wgmma_fence();
  wgmma<e4m3, Columns, false>(part, a, b);
#pragma unroll
  for (int slice = 1; slice < 4; ++slice) wgmma<e4m3, Columns>(part, a + 32 * slice, b + 32 * slice);
  wgmma_commit();
  wgmma_wait<0>();
  pin(part);
#pragma unroll
  for (int i = 0; i < Columns / 2; ++i) sums.values[i] += part[i];
}

/// Starts adding the product of `Tiles` times 64 rows, which lie `TileBytes` apart, and a tile. It goes between a fence
/// and a commit.
template <typename T, int RowBytes, int TileBytes, int Columns, int Tiles>
SMELT_DEVICE void start_products(Accumulators<Columns, SumOf<T>> (&sums)[Tiles], Descriptor a, Descriptor b) {
#pragma unroll
  for (int slice = 0; slice < RowBytes / 32; ++slice) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile)
      wgmma<T, Columns>(sums[tile].values, a + tile * TileBytes + 32 * slice, b + 32 * slice);
  }
}

/// The same as a group of its own, for whole rows of a matrix at `a`.
template <typename T, int Columns, int Tiles>
SMELT_DEVICE void start_stage_product(Accumulators<Columns, SumOf<T>> (&sums)[Tiles], SharedAddress a,
                                      SharedAddress b) {
  if constexpr (kIsE4m3<T>) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile)
      add_promoted(sums[tile], describe_tile(a) + tile * 64 * kTileRowBytes, describe_tile(b));
    return;
  }
  wgmma_fence();
  start_products<T, kTileRowBytes, 64 * kTileRowBytes>(sums, describe_tile(a), describe_tile(b));
  wgmma_commit();
}

/// Waits for the products of all stages but the last `Pending`.
template <int Pending, int Columns, typename Sum, int Tiles>
SMELT_DEVICE void wait_for_products(Accumulators<Columns, Sum> (&sums)[Tiles]) {
  wgmma_wait<Pending>();
  if constexpr (Pending == 0) {
#pragma unroll
    for (Accumulators<Columns, Sum>& tile : sums) pin(tile.values);
  }
}

}  // namespace smelt
