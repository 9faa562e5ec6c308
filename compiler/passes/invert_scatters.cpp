#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// Below both of these, walking the updates in order costs less than the further steps.
constexpr int64_t kManyUpdates = 2048;
constexpr int64_t kManyElements = 65536;

/// The indices as [A, U, 1], if they are the same all along their last axis.
ValueId without_repeats(Rewriter& rewriter, ValueId indices) {
  Graph& graph = rewriter.graph();
  const Node* producer = rewriter.producer(indices);
  const Shape shape = graph[indices].shape;
  if (producer == nullptr || !producer->is<Map>() || shape[2] == 1 || uses_axis(producer->as<Map>()->expr, 2)) {
    return indices;
  }
  MapBuilder map(graph, {shape[0], shape[1], 1});
  return map.add(map.inline_map(*producer, map.coords()), DType::I64);
}

}  // namespace

Graph invert_scatters(Graph graph) {
  return Rewriter::run(std::move(graph), [](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    if (!node.is<Scatter>() || !node.as<Scatter>()->replaces) return {};
    Graph& current = rewriter.graph();
    const Shape shape = current[node.output()].shape;
    const Shape updates = current[node.inputs[2]].shape;
    if (updates[1] > INT32_MAX || (updates[1] < kManyUpdates && element_count(updates) < kManyElements)) return {};

    const ValueId indices = without_repeats(rewriter, node.inputs[1]);
    const Shape addressed = current[indices].shape;
    MapBuilder nobody(current, {shape[0], shape[1], addressed[2]});
    MapBuilder numbers(current, addressed);
    const std::vector<ValueId> operands{nobody.add(nobody.integer(-1), DType::I32), indices,
                                        numbers.add(numbers.coord(1), DType::I32)};
    const ValueId winners = current.add(Scatter{false, Combiner::Max}, operands);
    MapBuilder map(current, shape);
    const Scalar winner = cast(map.read(winners), DType::I64);
    const Scalar update = map.read(node.inputs[2], {map.coord(0), winner, map.coord(2)});
    return {map.add(select(winner >= 0, update, map.read(node.inputs[0])), current[node.output()].type)};
  });
}

}  // namespace smelt
