#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace smelt {

/// A tensor for each input of a graph, and the outputs that they should give.
struct Sample {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// Random inputs that the graph accepts, with what the reference evaluator makes of them.
///
/// Floats are standard normal. An integer input that ends up as an index stays below the smallest axis that it
/// indexes. Bools, and integers wider than 8 bits that are compared or converted to float, are taken for masks: 0 or 1,
/// with both in every row. Throws InputError where not even zeros keep the indices in range.
Sample seeded_sample(const Graph& graph, uint64_t seed = 0);

}  // namespace smelt
