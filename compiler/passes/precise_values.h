#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// What the uses of a value ask of the type that holds it.
struct Precise {
  /// A small *absolute* error, however large it is: an angle, a coordinate or anything else that is rounded to an
  /// integer, and a sum with a mask on its way into a softmax. Neither 16 bits nor TF32 give that.
  bool resolution = false;
  /// It may be *tiny* and still matter: a divisor, and the argument of a logarithm.
  bool range = false;
  /// It may be *huge*: a residual stream, a sum on its way into an RMS norm. Those of T5 and Gemma pass 65504.
  bool headroom = false;
};

/// For each value. A need passes on to the values that one is computed from, back to a layer that can absorb the
/// rounding, which a Conv, MatMul or Attention usually can. These are the products whose results have needs themselves:
///
///   - for resolution, one that sums so few terms that it is mere geometry, as positions times frequencies;
///   - for range, one that gives the value with no reduction between, as a mel filter bank does, and those before it
///   that have no weights, as in linear attention.
std::vector<Precise> find_precise_values(const Graph& graph);

}  // namespace smelt
