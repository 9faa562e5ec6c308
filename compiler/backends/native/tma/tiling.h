#pragma once

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/product_writer.h"
#include "compiler/backends/native/tma/halo.h"

namespace smelt::native {

constexpr int64_t kShortestRowBytes = 32;

/// How the `tma` kernel divides a product among blocks. Its knobs are:
///
///   rows, columns   of a tile
///   warpgroups      that multiply a tile; they divide its rows
///   teams           of so many warpgroups, which take the block's tiles in turn
///   halo            a tile is a patch of pixels, and this is how many bytes of each a step takes
///   keeps           1: the weights stay in shared memory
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
  bool keeps;
  std::optional<Halo> halo;
  int64_t row_bytes;
  int64_t k_per_step;
  int64_t all_steps = 0;
  int64_t steps;                   ///< Per tile and block.
  int64_t pieces;                  ///< Tiles, times the split. With multicast, those of whole clusters.
  int64_t blocks;                  ///< 0 where too few fit the GPU to keep all weights.
  int64_t reserved_registers = 0;  ///< For another product's values.

  /// With the rows of any halo's patches.
  Product in_patches(const Product& product) const { return halo ? halo->applied_to(product) : product; }
  int64_t threads() const { return 32 * warps * teams + (lends ? 128 : 64); }
  /// A thread's registers beyond its accumulators.
  int64_t spare_registers() const;
  Holding holding(const Product& product) const;

  /// Those that a step takes.
  int64_t taps() const { return halo ? halo->taps() : 1; }
  int64_t steps_per_tap(const Product::Term& term) const;
  int64_t steps_of(const Product::Term& term) const { return term.taps / taps() * steps_per_tap(term); }

  // The bytes of a step.
  int64_t input_bytes() const { return (halo ? halo->input_pixels() : rows) * row_bytes; }
  int64_t weight_bytes() const { return taps() * columns * row_bytes; }
  int64_t input_stage_bytes() const;
  int64_t ring_stage_bytes() const;
  int64_t shared_bytes() const;
};

/// The bytes of a row that a step takes, without a halo.
int64_t usual_row_bytes(const Product& product);

/// The few tilings without a halo that a rough model of the GPU likes best.
std::vector<Setting> tma_tilings(const Product& product, const GpuModel& gpu);
/// And those with one, for a product that suits it.
std::vector<Setting> halo_tilings(const Product& product, const GpuModel& gpu);

}  // namespace smelt::native
