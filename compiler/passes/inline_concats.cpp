#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// The Map reads every part for every element.
constexpr size_t kMostParts = 4;

std::vector<ValueId> inline_concat(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  const Value result = graph[node.output()];
  // Along the last axis, the choice of part would break up vector accesses.
  if (!node.is<Concat>() || node.inputs.size() > kMostParts || node.as<Concat>()->axis == result.rank() - 1) return {};
  int variables = 0;
  for (const ValueId part : node.inputs) {
    const Node* producer = rewriter.producer(part);
    const bool is_moved = producer != nullptr && is_movement(*producer);
    if (graph[part].constant || (is_moved && graph[producer->inputs[0]].constant)) continue;
    if (!is_moved || ++variables > 1) return {};
  }

  const int64_t axis = node.as<Concat>()->axis;
  MapBuilder map(graph, result.shape);
  std::optional<Scalar> element;
  int64_t first = 0;
  for (const ValueId part : node.inputs) {
    Index index = map.coords();
    index[axis] = index[axis] - first;
    const Scalar own = map.read(part, index);
    element = element ? select(map.coord(axis) < first, *element, own) : own;
    first += graph[part].shape[axis];
  }
  return {map.add(element.value(), result.type)};
}

}  // namespace

Graph inline_concats(Graph graph) { return Rewriter::run(std::move(graph), inline_concat); }

}  // namespace smelt
