#pragma once

#include "compiler/ir/graph.h"

namespace smelt::cudnn {

/// Whether every kind of engine fuses a Map into the product before it: no more than a residual and a ReLU after a
/// plain convolution. The two then need not be tuned apart.
bool always_fuses(const Graph& graph, const Uses& uses, const Node& conv, const Node& map);

}  // namespace smelt::cudnn
