#pragma once

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/product_writer.h"

namespace smelt::native {

/// How the `tma` kernel divides a product among blocks. Its knobs are:
///
///   rows, columns   of a block's tile
///   warpgroups      that multiply; they divide the rows
///   split           split-K over a cluster of this many blocks
///   multicast       2: a cluster of two blocks shares the loads of its weights
///   slab            the rows that are copied at once, where a tile takes those of several samples
///   lends           1: the producers are a whole warpgroup, which gives most of its registers to the others
///   stages          steps along K that shared memory holds
///   resident        2: two blocks fit a multiprocessor, of this step or with the next step's
struct TmaTiling : ProductTile {
  TmaTiling(const Product& product, const Knobs& knobs, const GpuModel& gpu);

  GpuModel gpu;
  int64_t stages;
  int64_t resident;
  int64_t multicast;
  bool lends;
  int64_t steps;   ///< Per tile and block.
  int64_t pieces;  ///< Tiles, times the split. With multicast, those of whole clusters.
  int64_t blocks;

  int64_t threads() const { return 32 * warps + (lends ? 128 : 64); }
  /// A thread's registers beyond its accumulators.
  int64_t spare_registers() const;
  Holding holding(const Product& product) const;
  int64_t shared_bytes() const;
};

/// Each tap takes whole steps.
int64_t tma_steps(const Product& product, const Product::Term& term);

/// The few tilings that a rough model of the GPU likes best.
std::vector<Setting> tma_tilings(const Product& product, const GpuModel& gpu);

}  // namespace smelt::native
