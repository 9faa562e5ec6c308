#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// Whether a value comes from a node that takes an epilogue, or from the epilogue of a contraction.
bool may_join_producer(Rewriter& rewriter, ValueId value) {
  const Node* producer = rewriter.producer(value);
  if (producer == nullptr || !producer->is<Map>()) return producer != nullptr && takes_epilogue(*producer);
  return std::ranges::any_of(producer->inputs, [&](ValueId input) {
    const Node* anchor = rewriter.producer(input);
    return anchor != nullptr && is_contraction(*anchor) && reads_elementwise(rewriter.graph(), *producer, input);
  });
}

std::vector<ValueId> align(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  if (!node.is<Map>() || is_movement(node)) return {};
  std::optional<ValueId> source;
  Dims strides;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!may_join_producer(rewriter, node.inputs[i]) || !rewriter.is_sole_reader(i)) continue;
    if (reads_elementwise(graph, node, node.inputs[i])) return {};
    if (const std::optional<Dims> found = one_to_one_strides(graph, node, node.inputs[i])) {
      source = node.inputs[i];
      strides = *found;
    }
  }
  if (!source) return {};

  const Shape shape = graph[node.output()].shape;
  const Shape source_shape = graph[*source].shape;
  const DType type = graph[node.output()].type;
  MapBuilder aligned(graph, source_shape);
  const Index position = position_at(aligned, aligned.coords(), source_shape, shape, strides);
  const auto read = [&](int64_t input, const Index& index) {
    return node.inputs[input] == *source ? aligned.read(*source) : aligned.read(node.inputs[input], index);
  };
  const ValueId result = aligned.add(aligned.splice(node.as<Map>()->expr, position, read).back(), type);

  MapBuilder back(graph, shape);
  graph.current_origins.clear();
  return {back.add(back.read(result, back.unflatten(back.flatten(back.coords(), strides), source_shape)), type)};
}

}  // namespace

Graph align_epilogues(Graph graph) {
  return Rewriter::run(std::move(graph), [](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    // An output's Map has to run in any case, so moving its arithmetic would gain nothing.
    return rewriter.uses().is_output(node.output()) ? std::vector<ValueId>() : align(rewriter, node);
  });
}

}  // namespace smelt
