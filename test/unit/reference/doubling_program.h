#pragma once

#include "compiler/ir/map_builder.h"
#include "compiler/ir/program/program.h"

namespace smelt {

/// `to = from * 2` on four floats.
inline Step doubling(Address from, Address to, std::vector<int> after) {
  Step step{.addresses = {from, to}, .after = std::move(after)};
  Graph& graph = step.task.graph;
  const ValueId x = graph.add_input("", DType::F32, {4});
  const ValueId y = elementwise(graph, {x}, [](const auto& element) { return element[0] * 2; });
  graph.outputs.push_back({"", y});
  for (const ValueId id : {x, y}) graph[id].layout = Layout{{1}, id};
  step.task.operands.resize(2);
  return step;
}

/// Doubles its input three times, through the arena's offsets 0 and 256.
inline Program doubling_program() {
  using Space = Address::Space;
  return {.inputs = {{"x", DType::F32, {4}}},
          .outputs = {{"y", DType::F32, {4}}},
          .steps = {doubling({Space::Input}, {Space::Arena}, {}), doubling({Space::Arena}, {Space::Arena, 0, 256}, {0}),
                    doubling({Space::Arena, 0, 256}, {Space::Output}, {1})},
          .arena_bytes = 272};
}

}  // namespace smelt
