#pragma once

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/product.h"

namespace smelt::native {

/// How the `tma` kernel divides a product among blocks. Its knobs are:
///
///   rows, columns, warpgroups, split   see ProductTile
///   stages                             steps along the depth that shared memory holds
///   resident                           2: two blocks fit a multiprocessor, of this step or with the next step's
struct TmaTiling : ProductTile {
  TmaTiling(const Product& product, const Knobs& knobs);

  int64_t stages;
  int64_t resident;
  int64_t steps;   ///< Per tile and block.
  int64_t pieces;  ///< Tiles, times the split.
  int64_t blocks;

  int64_t threads() const { return 128 * warpgroups + 64; }
  /// A thread's registers beyond its totals.
  int64_t spare_registers() const;
  Holding holding() const;
  int64_t shared_bytes() const;
};

/// Each tap takes whole steps.
int64_t tma_steps(const Product& product, const Product::Term& term);

/// The few tilings that a rough model of the GPU likes best.
std::vector<Knobs> tma_tilings(const Product& product);

}  // namespace smelt::native
