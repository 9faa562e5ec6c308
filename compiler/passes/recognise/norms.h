#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// Turns a layer norm or RMS norm that an exporter spelled out into one Norm, so that it is one step and its squares
/// are never stored in a half type.
///
///   d = x - sum(x) / n
///   y = d / sqrt(sum(d * d) / n + epsilon)     =>     y = norm(x)
///
/// The division may be a product with a reciprocal or a power of -0.5, and the variance may be `mean(x * x) -
/// mean(x)^2`. Without the subtraction it is an RMS norm. Scale and bias stay Maps after it, and a form that multiplies
/// the scale in before it divides is left alone. Runs after constants are folded and before Maps are fused.
Graph recognise_norms(Graph graph);

}  // namespace smelt
