// Convolutions and matrix products on the tensor cores, from sm_75 on. A block computes one tile of the result, or with
// split-K one part of K for it, through a multistage pipeline that all its threads fill.
#pragma once

#include "kernels/families/partials.cuh"
#include "kernels/families/product/gather.cuh"
#include "kernels/families/product/warpgroup_product.cuh"

namespace smelt {

/// A warp's operands for 32 bytes of K.
template <typename Op>
struct SliceFragments {
  using T = typename Op::T;
  using Tile = ResultTile<Op>;

  /// Under the swizzle, going on by a slice is an XOR.
  SMELT_DEVICE void load(const Gather<Op>& stages, int stage, int slice) {
    const int warp = warp_in_block(), lane = lane_in_warp();
    const int in_a = stage + Tile::first_row(warp, 0) * kTileRowBytes + chunk_offset(lane % 16, lane / 16);
    const int in_b =
        stage + Tile::first_column(warp) * kTileRowBytes + chunk_offset(lane / 16 * 8 + lane % 8, lane / 8 % 2);
#pragma unroll
    for (int i = 0; i < Tile::kTiles; ++i) a[i] = ldmatrix(stages.a_tile(in_a ^ 32 * slice) + 16 * i * kTileRowBytes);
#pragma unroll
    for (int i = 0; i < Tile::kWidth / 16; ++i)
      b[i] = ldmatrix(stages.b_tile(in_b ^ 32 * slice) + 16 * i * kTileRowBytes);
  }

  SMELT_DEVICE void multiply(typename Tile::Sums (&sums)[Tile::kTiles]) {
#pragma unroll
    for (Fragment& fragment : a) fragment = rounded<T>(fragment);
#pragma unroll
    for (int i = 0; i < Tile::kWidth / 16; ++i) {
      const Fragment columns = rounded<T>(b[i]);
#pragma unroll
      for (int tile = 0; tile < Tile::kTiles; ++tile) {
        mma<T>(sums[tile].values + 8 * i, a[tile], columns.words[0], columns.words[1]);
        mma<T>(sums[tile].values + 8 * i + 4, a[tile], columns.words[2], columns.words[3]);
      }
    }
  }

  Fragment a[Tile::kTiles];
  Fragment b[Tile::kWidth / 16];
};

/// The main loop by mma.sync. Fragments are loaded one slice ahead, so a stage is free, and is filled anew, before its
/// last products. The copies then mix with those.
template <typename Op, typename Sums>
SMELT_DEVICE void multiply_by_warps(Gather<Op>& stages, Sums& sums) {
  constexpr int kSteps = Op::kSteps, kStages = Op::kStages;
  const auto refill = [&](int step, int stage) {
    stages.start_weights(step, stage, step < kSteps);
    stages.start_inputs(step, stage, step < kSteps);
  };
  stages.template wait<Op::kAhead - 1>(0, 0);
  if constexpr (Op::kAhead < kStages) refill(1, stages.stage_of(1));  // Registers hold one stage at a time.
  SliceFragments<Op> fragments[2];
  fragments[0].load(stages, 0, 0);
  int stage = 0;
#pragma unroll 1
  for (int step = 0; step < kSteps; ++step) {
#pragma unroll
    for (int slice = 0; slice < 4; ++slice) {
      if (slice < 3) {
        fragments[(slice + 1) % 2].load(stages, stage, slice + 1);
      } else if constexpr (kSteps > 1) {
        const int next = stage == stages.stage_of(kStages - 1) ? 0 : stage + stages.stage_of(1);
        stages.template wait<kStages - 2>(step + 1, next);
        fragments[0].load(stages, next, 0);
        if constexpr (kStages < kSteps) refill(step + kStages, stage);
        commit_copies();
        stage = next;
      }
      fragments[slice % 2].multiply(sums);
    }
  }
}

/// The main loop by wgmma, with `kLag` products in flight while the next stage is awaited.
template <typename Op, typename Sums>
SMELT_DEVICE void multiply_by_warpgroups(Gather<Op>& stages, Sums& sums) {
  const int first_row = warpgroup_in_block() * ResultTile<Op>::kTiles * 64;
#pragma unroll 1
  for (int step = 0; step < Op::kSteps; ++step) {
    const int stage = stages.stage_of(step), later = step + Op::kAhead;
    stages.template wait<Op::kAhead - 1>(step, stage);
    start_stage_product<typename Op::T>(sums, stages.a_tile(stage) + first_row * kTileRowBytes, stages.b_tile(stage));
    if (later < Op::kSteps) {
      stages.start_weights(later, stages.stage_of(later));
      stages.start_inputs(later, stages.stage_of(later));
    }
    commit_copies();
    wait_for_products<Op::kLag>(sums);
  }
  if constexpr (Op::kLag > 0) wait_for_products<0>(sums);
}

/// Op has what Gather and ResultTile ask for. `multiply(stages, sums)` is the main loop.
template <typename Op, typename Multiply>
SMELT_DEVICE void compute_tile(const Op& op, Multiply multiply) {
  using Tile = ResultTile<Op>;
  const auto place = TilePlace<Op>::of(block_in_grid() / Op::kSplit);
  if (block_leaves(op, place.unit(op))) return;
  const SharedAddress memory = tile_memory(), exchange = memory + Op::kStages * Gather<Op>::kStageBytes;
  if constexpr (Tile::kCluster > 1) expect_async_stores(exchange + Tile::kExchangeBytes, Tile::kExchangeBytes);
  Gather<Op> stages(op, place, memory);

  if constexpr (!Op::kConstantWeights) wait_for_inputs();
#pragma unroll
  for (int step = 0; step < Op::kAhead; ++step) stages.start_weights(step, stages.stage_of(step));
  Tile tile(op, place);
  if constexpr (Tile::kCluster > 1) cluster_wait();
  if constexpr (Op::kPlans) stages.plan();
  if constexpr (Op::kConstantWeights) wait_for_inputs();
#pragma unroll
  for (int step = 0; step < Op::kAhead; ++step) {
    if constexpr (Op::kPlans) stages.start_planned_inputs(step);
    if constexpr (!Op::kPlans) stages.start_inputs(step, stages.stage_of(step));
    commit_copies();
  }
  typename Tile::Sums sums[Tile::kTiles];
  tile.start(sums);
  stages.apply_prologue_to_all();

  multiply(stages, sums);
  tile.store(sums, exchange);
}

template <typename Op>
SMELT_DEVICE void gemm_kernel(const Op& op) {
  compute_tile(op, [](Gather<Op>& stages, auto& sums) {
    if constexpr (Op::kWgmma) multiply_by_warpgroups(stages, sums);
    if constexpr (!Op::kWgmma) multiply_by_warps(stages, sums);
  });
}

}  // namespace smelt
