#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// For each value, whether what it is used for needs more than 16 bits or TF32. That holds for
///
///   - what needs a small *absolute* error, however large it is: an angle, a coordinate or anything else that is
///   rounded
///     to an integer, and a sum with a mask on its way into a softmax;
///   - what may be *tiny* and still matter: a divisor, and the argument of a logarithm;
///
/// and for the values that those are computed from, back to a layer that can absorb the rounding. A Conv, MatMul or
/// Attention is such a layer, and its result is not precise, unless it sums so few terms that it is mere geometry: an
/// outer product of positions and frequencies, say.
std::vector<bool> find_precise_values(const Graph& graph);

}  // namespace smelt
