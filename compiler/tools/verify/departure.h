#pragma once

#include <string>

#include "compiler/ir/reference/run_program.h"
#include "compiler/tools/verify/compare.h"

namespace smelt {

/// Runs a Program beside the graph that it was compiled from, and describes the first step with a result that departs
/// from the graph's value of the same name: its position, its ONNX nodes and the difference. Empty where none does.
std::string find_departure(const Program& program, const Graph& graph, const std::vector<Tensor>& inputs,
                           const Tolerance& tolerance, reference::RunOptions options = {});

}  // namespace smelt
