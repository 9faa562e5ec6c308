#pragma once

#include "compiler/ir/node_kinds.h"
#include "compiler/ir/scalar.h"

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

/// Which column of a product a Map reads for a column of its own. Columns pair up with those at some distance:
///
///   0 1 2 3 4 5 6 7   at the distance 2 are the pairs   0 2, 1 3, 4 6, 5 7
enum class Partner : uint8_t { Own, Low, High };
constexpr Partner kPartners[] = {Partner::Own, Partner::Low, Partner::High};

/// With the distance 0 there are no pairs, and all partners are the column itself.
inline Scalar partner_of(Scalar column, Partner partner, int64_t distance) {
  if (partner == Partner::Own || distance == 0) return column;
  ExprBuilder& builder = *column.builder;
  return builder.quotient(column, 2 * distance) * (2 * distance) + builder.remainder(column, distance) +
         (partner == Partner::High ? distance : 0);
}

/// How a Map reads a product, if it has the product's rows and reads only the pair of the column in hand.
struct PairedReads {
  int64_t first = 0;              ///< The product's column for the Map's column 0.
  int64_t columns = 0;            ///< Of the Map, whose elements are counted in row-major order.
  int64_t distance = 0;           ///< Or 0 where it reads only its own column.
  std::vector<Partner> partners;  ///< For each load of the product, in order.
};
std::optional<PairedReads> paired_reads(const Graph& graph, const Node& map, ValueId product);

}  // namespace smelt
