#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace smelt {

/// The names of the ONNX nodes that give, or multiply, a tensor which fp16 cannot hold on these inputs: one with a
/// finite element past its range, or with all its elements below its normal numbers. They are in the graph's order.
std::vector<std::string> nodes_beyond_fp16(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace smelt
