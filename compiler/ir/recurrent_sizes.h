#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// Whether a node is a Recurrent whose weights one cluster can hold for its tensor cores.
inline bool fits_a_cluster_in_halves(const Graph& graph, const Node& node) {
  const Recurrent* recurrent = node.as<Recurrent>();
  if (recurrent == nullptr || (recurrent->cell == Recurrent::Cell::Gru && !recurrent->linear_before_reset))
    return false;
  const Value& y = graph[node.output()];
  return is_half(y.type) && y.size() > 0 && y.shape[3] % 8 == 0 && y.shape[3] <= 512 &&
         graph[node.inputs[Recurrent::kWeights]].type == y.type &&
         graph[node.inputs[Recurrent::kProjected]].type == y.type;
}

}  // namespace smelt
