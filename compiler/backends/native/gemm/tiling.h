#pragma once

#include <algorithm>

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/product_writer.h"

namespace smelt::native {

/// How the `gemm` kernel divides a product among blocks. Its knobs are:
///
///   rows, columns   of a block's tile
///   split           split-K over a cluster of this many blocks
///   partials        split-K over this many blocks, with a workspace and a second launch
///   stages          steps along K that shared memory holds
///   wgmma           1: by wgmma, rather than mma.sync
///   fma             1: on the ordinary cores
///   warps           per block, without wgmma; the default is 4
struct GemmTiling : ProductTile {
  GemmTiling(const Product& product, const Knobs& knobs, const GpuModel& gpu);

  GpuModel gpu;
  int64_t stages;
  int64_t steps;  ///< Per block.
  int64_t blocks;

  /// The wgmma groups that stay in flight while the next stage is awaited. A block that has a multiprocessor to itself
  /// needs that; where several share one, they fill each other's gaps.
  int64_t lag() const;
  /// The steps whose copies start before the main loop.
  int64_t ahead() const;
  /// Whether the grid is so small that registers are best spent on doing things early.
  bool is_latency_bound() const;
  /// An estimate of what a thread needs in the main loop without wgmma.
  int64_t registers() const;
  Holding holding() const;
  /// The runs whose activations the epilogue reads at once, where they are not held.
  int64_t runs_in_flight() const { return gpu.has_wgmma() ? slots() : std::min<int64_t>(slots(), 8); }
  int64_t shared_bytes() const;
};

int64_t gemm_steps(const Product& product, const Product::Term& term);

/// The few tilings that a rough model of the GPU likes best.
std::vector<Setting> gemm_tilings(const Product& product, const GpuModel& gpu);

}  // namespace smelt::native
