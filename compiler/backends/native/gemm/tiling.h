#pragma once

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/product.h"

namespace smelt::native {

/// How the `gemm` kernel divides a product among blocks. Its knobs are:
///
///   rows, columns, split   see ProductTile; a split needs sm_90
///   stages                 steps along the depth that shared memory holds
///   wgmma                  1: Hopper's warpgroup instructions, rather than mma.sync
struct GemmTiling : ProductTile {
  GemmTiling(const Product& product, const Knobs& knobs);

  int64_t stages;
  bool wgmma;
  int64_t steps;  ///< Per block.
  int64_t blocks;

  /// The products that stay in flight while the next stage is awaited. A block that has a multiprocessor to itself
  /// needs that; where several share one, they fill each other's gaps.
  int64_t lag() const;
  /// The steps that are being copied ahead of the one in hand.
  int64_t ahead() const;
  /// Whether the grid is so small that registers are best spent on doing things early.
  bool is_latency_bound() const;
  Holding holding() const;
  int64_t shared_bytes() const;
};

int64_t gemm_steps(const Product& product, const Product::Term& term);

/// The few tilings that a rough model of the GPU likes best. The first has no cluster.
std::vector<Knobs> gemm_tilings(const Product& product, int sm);

}  // namespace smelt::native
