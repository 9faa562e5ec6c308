#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// A slice and a negation.
constexpr int kMostMaps = 2;

/// A value, and those that it comes from by a few Maps of one input.
std::vector<ValueId> ancestry(Rewriter& rewriter, ValueId value) {
  std::vector<ValueId> values{value};
  while (std::ssize(values) <= kMostMaps) {
    const Node* producer = rewriter.producer(values.back());
    if (producer == nullptr || !producer->is<Map>() || producer->inputs.size() != 1) break;
    values.push_back(producer->inputs[0]);
  }
  return values;
}

}  // namespace

Graph inline_halves(Graph graph) {
  std::vector<bool> is_stored(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.is<Map>() && !is_movement(node)) continue;
    for (const ValueId input : node.inputs) is_stored[input] = true;
  }
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    const Value result = current[node.output()];
    if (!node.is<Concat>() || node.inputs.size() != 2 || node.as<Concat>()->axis != result.rank() - 1 ||
        result.size() == 0 || current[node.inputs[0]].shape != current[node.inputs[1]].shape) {
      return {};
    }
    const std::vector<ValueId> sources = ancestry(rewriter, node.inputs[0]);
    const bool have_one_source =
        std::ranges::find_first_of(sources, ancestry(rewriter, node.inputs[1])) != sources.end();
    const int64_t half = result.shape.back() / 2;
    if (half > 1 && (is_stored[node.output()] || !have_one_source)) return {};

    // A remainder keeps accesses vectorised, where a clamp would not.
    MapBuilder map(current, result.shape);
    Index index = map.coords();
    const Scalar is_first = index.back() < half;
    index.back() = map.remainder(index.back(), half);
    const Scalar first = map.read(node.inputs[0], index);
    const Scalar second = map.read(node.inputs[1], index);
    return {map.add(first.id == second.id ? first : select(is_first, first, second), result.type)};
  });
}

}  // namespace smelt
