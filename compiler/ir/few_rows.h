#pragma once

#include "compiler/ir/node_kinds.h"

/// Matrix-vector products, such as a decoder's for one token. The passes shape them for the gemv kernels.
namespace smelt {

/// Whether a node multiplies so few rows by one matrix that reading the matrix is all its cost, and the rows are long
/// enough for threads to share them.
inline bool is_matrix_vector(const Graph& graph, const Node& node) {
  constexpr int64_t kMostRows = 4;
  constexpr int64_t kFewestTerms = 64;
  if (!node.is<MatMul>() || !has_shared_weights(graph, node)) return false;
  const Value& x = graph[node.inputs[0]];
  return x.size() > 0 && x.shape.back() >= kFewestTerms && x.size() <= kMostRows * x.shape.back();
}

}  // namespace smelt
