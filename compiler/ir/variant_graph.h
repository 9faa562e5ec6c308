#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/graph.h"

namespace smelt {

/// The extents of the open dimensions that tell one shape variant from the others, in the order of their flags.
using DimValues = std::vector<std::pair<std::string, int64_t>>;

/// "batch=8 width=128".
std::string format_dim_values(const DimValues& dims);

/// A model at one set of shapes.
struct VariantGraph {
  DimValues dims;  ///< Empty where there is no other variant.
  Graph graph;
};

/// The positions of the graphs, by the size of their inputs. They are compiled in this order, so that a limit which the
/// largest cannot meet is found before the others are tuned.
std::vector<size_t> largest_first(const std::vector<VariantGraph>& graphs);

}  // namespace smelt
