#pragma once

#include <optional>

#include "compiler/backends/native/kernel_writer.h"
#include "compiler/ir/paired_reads.h"

namespace smelt::native {

/// A Conv or MatMul with its epilogue, seen as `groups` matrix products for the tensor cores. A convolution's rows are
/// its output pixels, and K runs over taps and then channels. A MatMul whose second factor differs along the batch has
/// a group for each matrix.
///
/// Two products whose epilogue starts by adding them, like a residual block's last layer and its shortcut, are one
/// product with their K end to end.
///
/// A 1x1 convolution may instead have a prologue that adjusts a tensor element by element with smaller ones, like the
/// gates of a squeeze-and-excite or a batch norm that comes first. The term then reads that tensor.
///
/// A transposed convolution whose windows lie side by side is a product without taps: its rows are the input's pixels,
/// and its columns run over the places in a window and then channels.
///
/// A MatMul's epilogue may read its columns in pairs. The kernels then take the columns in sets of 32, each set of low
/// ones followed by its partners, so that a thread holds both of a pair.
struct Product {
  /// The bytes of a tile's row, which is one step along K.
  static constexpr int64_t kRowBytes = 128;

  struct Term {
    Node node;
    int64_t channels = 1;  ///< Of the input, per group.
    int64_t taps = 1;
  };

  Task task;  ///< With the weights in the layout in which each column is contiguous along K.
  std::vector<Term> terms;
  std::optional<Node> prologue;
  DType type = DType::F16;  ///< Of the factors. F32 is multiplied as TF32, and U8 with I8 weights.
  bool by_fma = false;      ///< Whether F32 is multiplied whole instead, on the ordinary cores.
  int64_t inner = 1;        ///< The axis of the channels in the inputs and the result.
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t groups = 1;
  Shape cell;                        ///< The window of such a transposed convolution, or else empty.
  std::optional<PairedReads> pairs;  ///< Of the task's last node.
  /// Unless it is empty, a Conv's rows go through the last two axes patch by patch, and count the pixels of the last
  /// patches that lie outside. A patch has so many parts down and across, and a part so many pixels.
  Shape patch;

  bool is_batched() const { return groups > 1 && terms.front().node.is<MatMul>(); }
  /// A gate has one result for each pair.
  int64_t columns_per_result() const { return pairs ? columns / pairs->columns : 1; }
  /// For a product of bytes, the constants with several elements that its epilogue reads: scales, offsets and a bias.
  int64_t scaling_vectors() const;
  /// What the epilogue loads of other activations for each result.
  int64_t epilogue_activation_bytes() const;
  int64_t k_per_step() const { return kRowBytes / size_of(type); }
  int64_t sum_over_terms(int64_t (*of_term)(const Product&, const Term&)) const;
};

/// Nothing for a task that the tiled kernels cannot run on this GPU.
std::optional<Product> product_of(const Task& task, const GpuModel& gpu);

/// Two products in 16 bits, where each row of the second reads that row of the first, after its epilogue. Both have
/// the whole task, and constant weights without groups.
struct ProductChain {
  Product first;
  Product second;
};

std::optional<ProductChain> product_chain_of(const Task& task);

/// Whether they run a task, but without the tensor cores.
bool is_tiled_by_fma(const Task& task, const GpuModel& gpu);

}  // namespace smelt::native
