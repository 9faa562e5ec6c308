#pragma once

#include "compiler/backends/native/tma/tiling.h"

namespace smelt::native {

/// How the `tma` kernel runs two products in a row. Of TmaTiling's knobs, `rows`, `warpgroups`, `teams`, `halo`,
/// `keeps` and `stages` are as for the first product, and `columns` is the second one's. Beside them:
///
///   middle          the columns of the first product that a warpgroup holds at once
///   weight_stages   the pieces of either product's weights that shared memory holds, unless it keeps all
struct ChainTiling {
  ChainTiling(const ProductChain& chain, const Knobs& knobs, const GpuModel& gpu);

  TmaTiling first;
  TmaTiling second;
  int64_t chunks;  ///< Of the middle.
  int64_t across;  ///< Tiles of the result, side by side.
  int64_t tiles;   ///< One below the other.
  int64_t weight_stages;

  int64_t blocks() const { return std::min(tiles, first.gpu.multiprocessors); }
  int64_t panels() const;
  int64_t all_weight_bytes() const;
  int64_t weight_stage_bytes() const;
  /// Of all stages.
  int64_t stage_bytes() const {
    return weight_stages * weight_stage_bytes() + first.stages * first.input_stage_bytes();
  }
};

/// `usual` and `halo` say whether TMA can load the first product's inputs as rows, and as patches.
std::vector<Setting> chain_tilings(const ProductChain& chain, bool usual, bool halo, const GpuModel& gpu);

Kernel chain_kernel(const ProductChain& chain, const Knobs& knobs, const GpuModel& gpu);

}  // namespace smelt::native
