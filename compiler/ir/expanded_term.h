#pragma once

#include <algorithm>

#include "compiler/ir/graph.h"

namespace smelt {

/// Whether a Map gives an Attention a large term for each head out of far smaller tensors, such as a bias per head plus
/// a mask per window, or biases for a key's row and column. The kernel may then compute each element where it needs it.
inline bool expands_term(const Graph& graph, const Node& map, const Node& attention) {
  constexpr int64_t kFewestElements = int64_t{1} << 20;
  constexpr int64_t kFewestQueries = 16;
  constexpr int64_t kMostLoads = 3;
  constexpr size_t kMostInstructions = 32;
  const Value& term = graph[map.output()];
  if (!map.is<Map>() || !attention.is<Attention>() || term.type != DType::F32 || term.size() < kFewestElements ||
      term.shape[1] == 1 || term.shape[2] < kFewestQueries ||
      std::count(attention.inputs.begin(), attention.inputs.begin() + Attention::kFirstTerm, map.output()) > 0) {
    return false;
  }
  const Expr& expr = map.as<Map>()->expr;
  int64_t read = 0;
  for (const ValueId input : map.inputs) read += graph[input].size();
  const auto is_costly = [](Op op) { return op == Op::CheckIndex || op == Op::Pow || op >= Op::Sqrt; };
  return 2 * read <= term.size() && expr.code.size() <= kMostInstructions &&
         std::ranges::count(expr.code, Op::Load, &Instr::op) <= kMostLoads &&
         std::ranges::none_of(expr.code, is_costly, &Instr::op);
}

}  // namespace smelt
