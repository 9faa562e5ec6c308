#pragma once

#include "compiler/plan/lower/groups.h"

namespace smelt {

/// Cuts nodes out of a laid-out graph, and gives the weights that they read the layout that cuDNN takes.
Group extract_group(const Graph& graph, const Uses& uses, std::vector<int> nodes, bool allow_tf32);

}  // namespace smelt
