#pragma once

#include "compiler/backends/native/product.h"
#include "compiler/backends/native/skipping.h"

namespace smelt::native {

/// A product's rows, so many at a time.
Units row_units(const Product& product, int64_t rows);
/// Whether tiles may be made of slabs of so many rows, and would then be fewer.
bool has_slabs(const Product& product, int64_t rows);

/// The part of the result that a block computes. See kernels/families/product/result_tile.cuh.
struct ProductTile {
  int64_t rows = 64;
  int64_t columns = 32;
  int64_t warps = 4;          ///< That multiply.
  int64_t split = 1;          ///< Split-K: the blocks that share the tile.
  bool has_partials = false;  ///< Whether those meet in the workspace, rather than in a cluster.
  bool wgmma = true;
  bool fma = false;   ///< Whether the ordinary cores multiply.
  int64_t slab = 0;   ///< The rows of each, where the tile is made of slabs.
  int64_t teams = 1;  ///< Of `warps` each, that have a tile of their own.

  int64_t cluster() const { return has_partials ? 1 : split; }
  /// With mma.sync, as many as make a warp's share most nearly square. With `fma` a share is 32 wide.
  int64_t warps_across() const;
  int64_t warp_rows() const { return rows * warps_across() / warps; }
  int64_t warp_columns() const { return columns / warps_across(); }
  /// The registers that a thread needs beside its accumulators. See warpgroup_product.cuh.
  int64_t promotion_registers(const Product& product) const { return wgmma && is_fp8(product.type) ? columns / 2 : 0; }
  /// The runs of sums that a thread finishes.
  int64_t slots() const;
  /// Whether a thread has both columns of each of the product's pairs.
  bool holds_pairs(const Product& product) const {
    return !product.pairs || (split == 1 && warp_columns() % (2 * kColumnSet) == 0);
  }
  /// Whether each block of the cluster then finishes as much of the tile as the others.
  bool shares_out_evenly() const { return rows * columns / (32 * kRun) % cluster() == 0; }
  int64_t stage_bytes() const { return (rows + columns) * Product::kRowBytes; }
  /// Where the blocks of a cluster receive each other's accumulators.
  int64_t exchange_bytes() const { return cluster() > 1 ? rows * columns * 4 : 0; }
};

/// Writes what the Ops of `gemm` and `tma` have in common.
class ProductWriter : public KernelWriter {
 public:
  ProductWriter(const Product& product, const ProductTile& tile, Variables variables);

  /// As `unflatten`, but the outermost axis that is longer than 1 runs on past its end. That keeps the addresses of the
  /// last tile simple.
  Index spread(Scalar position, Shape shape);
  /// The place in `Product::cell` of a column, and then its channel.
  Index cell_position(Scalar column);
  /// The product's column at a place in the order in which the kernels take them.
  Scalar column_at(Scalar place);
  /// The position in the result of a row and a column of the group in hand.
  Index result_position(Scalar row, Scalar column);
  /// The rows that are skipped together.
  Units skipped_units() const { return row_units(product_, tile_.slab > 0 ? tile_.slab : tile_.rows); }

  void describe_tile(const GpuModel& gpu);
  /// Activations that are not held are read for `runs_in_flight` runs at once.
  void define_epilogue(Holding holding, int64_t runs_in_flight);
  /// In its place, for the first of two launches.
  void define_partial_store();

 private:
  /// The sample and the pixel of a row of patches. It may lie outside the result.
  Index pixel_in_patches(Scalar row);
  /// Statements that return for such a row.
  std::string leaving_outside();
  /// What the task's last Map gives for the pairs of runs `low` and `high`, of which `x` is one.
  Scalar finish_pairs(const PairedReads& pairs, const Index& position);
  void define_finish(const Prefetched& finish, Scalar start, const std::string& store);

  const Product& product_;
  ProductTile tile_;
};

}  // namespace smelt::native
