// The `gemm` kernel for floats that must keep all their bits, or whose GPU has no TF32.
#pragma once

#include "kernels/families/gemm.cuh"
#include "kernels/families/product/fma_product.cuh"

namespace smelt {

template <typename Op>
SMELT_DEVICE void gemm_fma_kernel(const Op& op) {
  using Tile = ResultTile<Op>;
  compute_tile(op, [](Gather<Op>& stages, auto& sums) {
    const int rows = Tile::first_row(warp_in_block(), 0), columns = Tile::first_column(warp_in_block());
#pragma unroll 1
    for (int step = 0; step < Op::kSteps; ++step) {
      const int stage = stages.stage_of(step), later = step + Op::kAhead;
      stages.template wait<Op::kAhead - 1>(step, stage);
      if (later < Op::kSteps) {
        stages.start_weights(later, stages.stage_of(later));
        stages.start_inputs(later, stages.stage_of(later));
      }
      commit_copies();
      add_stage_by_fma(sums, stages.a_tile(stage) + rows * kTileRowBytes,
                       stages.b_tile(stage) + columns * kTileRowBytes);
    }
  });
}

}  // namespace smelt
