#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/scalar.h"

/// Maps that read two columns of a matrix product for each result, as a gate and a rotary embedding do.
namespace smelt {

/// The tensor-core kernels finish pairs whose distance is a multiple of this.
constexpr int64_t kColumnSet = 32;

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
  int64_t columns = 0;            ///< Of the Map.
  int64_t distance = 0;           ///< Or 0 where it reads only its own column.
  std::vector<Partner> partners;  ///< For each load of the product, in order.
  Dims order;                     ///< The Map's axes, from the outermost of the rows to the innermost of the columns.

  /// The Map's index of the element `row * columns + column`, and the reverse.
  Index index_of(Scalar element, const Shape& shape) const;
  Scalar element_at(ExprBuilder& builder, const Index& index, const Shape& shape) const;
  /// Whether the Map gives a result for each of a product's columns, or as a gate for each pair of its two halves.
  bool covers(int64_t width) const {
    return first == 0 && (columns == width || (columns == distance && 2 * distance == width));
  }
};
std::optional<PairedReads> paired_reads(const Graph& graph, const Node& map, ValueId product);

}  // namespace smelt
