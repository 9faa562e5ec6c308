#pragma once

#include <optional>

#include "compiler/backends/native/kernel_writer.h"

namespace smelt::native {

/// A Conv or MatMul with its epilogue, seen as `groups` matrix products for the tensor cores. A convolution's rows are
/// its output pixels, and its depth runs over taps and then channels.
///
/// Two products whose epilogue starts by adding them, like a residual block's last layer and its shortcut, are one
/// product with their depths end to end.
///
/// A 1x1 convolution may instead have a prologue that adjusts a tensor element by element with smaller ones, like the
/// gates of a squeeze-and-excite or a batch norm that comes first. The term then reads that tensor.
///
/// A transposed convolution whose windows lie side by side is a product without taps: its rows are the input's pixels,
/// and its columns run over the places in a window and then channels.
struct Product {
  /// The bytes of a tile's row, which is one step along the depth.
  static constexpr int64_t kRowBytes = 128;

  struct Term {
    Node node;
    int64_t channels = 1;  ///< Of the input, per group.
    int64_t taps = 1;
  };

  Task task;  ///< With the weights in the layout in which the depth of each column is contiguous.
  std::vector<Term> terms;
  std::optional<Node> prologue;
  DType type = DType::F16;  ///< Of the factors. F32 is multiplied as TF32.
  int64_t inner = 1;        ///< The axis of the channels in the inputs and the result.
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t groups = 1;
  Shape cell;  ///< The window of such a transposed convolution, or else empty.

  int64_t step_depth() const { return kRowBytes / size_of(type); }
  int64_t sum_over_terms(int64_t (*of_term)(const Product&, const Term&)) const;
};

/// Nothing for a task that the tensor-core kernels cannot run.
std::optional<Product> product_of(const Task& task);

/// The part of the result that a block computes.
struct ProductTile {
  int64_t rows = 64;
  int64_t columns = 32;
  int64_t warpgroups = 1;  ///< They divide the rows.
  int64_t split = 1;       ///< The blocks of one cluster that share the tile, each taking a stretch of the depth.

  /// The runs of results that a thread finishes.
  int64_t slots() const;
  int64_t stage_bytes() const { return (rows + columns) * Product::kRowBytes; }
  /// Where the blocks of a cluster receive each other's totals.
  int64_t mailbox_bytes() const { return split > 1 ? rows * columns * 4 : 0; }
};

/// Writes what gemm.inja and tma.inja have in common.
class ProductWriter : public KernelWriter {
 public:
  ProductWriter(const Product& product, const ProductTile& tile, Variables variables);

  /// As `unflatten`, but the outermost axis that is longer than 1 runs on past its end. That keeps the addresses of the
  /// last tile simple.
  Index spread(Scalar position, Shape shape);
  /// The place in `Product::cell` of a column, and then its channel.
  Index cell_position(Scalar column);
  /// The position in the result of a row and a column of the group in hand.
  Index result_position(Scalar row, Scalar column);
  /// The template's data on the tile and the epilogue. Activations that are not held are read for `runs_in_flight` runs
  /// at once.
  nlohmann::json describe(Holding holding, int64_t runs_in_flight);

 private:
  const Product& product_;
  ProductTile tile_;
};

}  // namespace smelt::native
