#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/graph.h"

/// The meaning of the IR, computed on the CPU. Layouts play no part: all tensors are row-major.
/// An index that is out of range (Op::CheckIndex) throws InputError.
namespace smelt::reference {

/// The outputs of one node, given a tensor for each of its inputs.
std::vector<Tensor> evaluate(const Graph& graph, const Node& node, const std::vector<Tensor>& inputs);

/// Sees each value as it is computed.
using Observer = std::function<void(ValueId, const Tensor&)>;

/// The outputs of a graph, given a tensor for each of its inputs.
std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs, const Observer& observer = {});

}  // namespace smelt::reference
