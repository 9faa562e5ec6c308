#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// Weights of 4 or 8 bits that stay so in memory. One Map unpacks them into a MatMul's [1..., K, N]:
///
///   w[k, n] = (code(k, n) - zeros[k / block, n]) * scales[k / block, n]
///
/// That Map is never folded. It becomes part of a gemv kernel, or else a step of its own. All three tensors have its
/// rank.
struct PackedMatrix {
  ValueId codes = 0;   ///< U8 [K * bits / 8, N], with the lower k in the lower bits.
  ValueId zeros = 0;   ///< U8. One row may serve all blocks.
  ValueId scales = 0;  ///< Floats.
  int64_t bits = 4;
  int64_t block = 1;
};

/// Appends the Map.
ValueId add_unpacking(Graph& graph, const PackedMatrix& matrix, DType type);

/// What a node unpacks, if it is such a Map.
std::optional<PackedMatrix> packed_matrix(const Graph& graph, const Node& node);

/// The sizes that an expression may divide `k` terms into, largest first.
Dims block_sizes_in(const Expr& expr, int64_t k);

}  // namespace smelt
