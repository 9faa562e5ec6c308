#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace smelt {

/// A row is one position along the first axis of every input and output. Gives "" if each row of the outputs is
/// provably one and the same function of that row of the inputs, so that a server may join requests and pad them.
/// Otherwise it says where the proof stopped. It sees the most in a graph whose constants are folded and whose Maps are
/// fused.
std::string row_dependence(const Graph& graph);

}  // namespace smelt
