#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/scalar.h"

namespace smelt {

/// One logit of an Attention. `arguments` are its score, and then its element of each term.
inline Scalar logit_of(const Attention& attention, const std::vector<Scalar>& arguments) {
  if (!attention.logit) return arguments.size() > 1 ? arguments[0] + arguments[1] : arguments[0];
  const auto read = [&](int64_t input, const Index& /*index*/) { return arguments.at(input); };
  return arguments[0].builder->splice(*attention.logit, {}, read).back();
}

/// The inputs of an Attention node that are its terms.
inline std::vector<ValueId> terms_of(const Node& node) {
  return {node.inputs.begin() + Attention::kFirstTerm,
          node.inputs.end() - (node.as<Attention>()->has_key_ranges ? 1 : 0)};
}

/// How many consecutive heads of an Attention node's queries share each head of its keys and values.
inline int64_t head_group_of(const Graph& graph, const Node& node) {
  const int64_t key_heads = graph[node.inputs[1]].shape[1];
  return key_heads == 0 ? 1 : graph[node.inputs[0]].shape[1] / key_heads;
}

}  // namespace smelt
