#pragma once

#include "compiler/ir/few_rows.h"
#include "compiler/ir/packed_matrix.h"
#include "compiler/ir/paired_reads.h"
#include "compiler/ir/program/task.h"

namespace smelt::native::gemv {

/// A task as the gemv kernel sees it. All but the MatMul is optional:
///
///   Maps -> Norm -> elementwise Maps -> MatMul -> a Map that reads a column or its pair
///
/// It points into the task.
struct Layer {
  const Node* norm = nullptr;
  std::vector<const Node*> after_norm;  ///< In order.
  const Node* product = nullptr;
  const Node* epilogue = nullptr;
  PairedReads reads;        ///< Of the epilogue.
  DType type = DType::F16;  ///< Of the matrix.
  std::optional<PackedMatrix> packed;
  int64_t rows = 1;
  int64_t k = 1;
  int64_t n = 1;

  int64_t lanes() const { return packed ? 8 * kAccessAlignment / packed->bits : kAccessAlignment / size_of(type); }
  int64_t chunks() const { return k / lanes(); }
};

/// Nothing for a task that the kernel cannot run.
std::optional<Layer> layer_of(const Task& task);

}  // namespace smelt::native::gemv
