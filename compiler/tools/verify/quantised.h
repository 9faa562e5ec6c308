#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// How far a graph's float outputs move, as the largest relative L2 error, when all that it quantises at run time is
/// scaled by `1 + share` or `1 - share` first. That makes the values near a tie round the other way, as any other order
/// of the arithmetic may. It is 0 for a graph that quantises nothing.
double requantisation_noise(const Graph& graph, const std::vector<Tensor>& inputs, double share);

}  // namespace smelt
