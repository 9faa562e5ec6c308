#include <map>
#include <set>
#include <utility>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/split/demand.h"

namespace smelt {
namespace {

/// Fewer kernels than this are not worth the alignment that a view may lose.
constexpr size_t kLeastPlaces = 8;

/// The block that a Map reads of each input. None for any other node, or one that does not run.
std::vector<Box> blocks_read(const Graph& graph, const Node& node) {
  const Value& result = graph[node.output()];
  if (!node.is<Map>() || node.as<Map>()->guard || is_free(node) || result.size() == 0) return {};
  return demand_of(graph, node, Box::whole(result.shape)).inputs;
}

/// A view of a block of a value, or of a constant a copy.
ValueId block_of(Graph& graph, ValueId source, const Box& box) {
  const ValueId block = crop(graph, source, box.shape(), box.begin);
  if (graph[source].constant) return fold_now(graph, block);
  Layout layout = *graph[source].layout;
  for (size_t axis = 0; axis < box.begin.size(); ++axis) layout.offset += box.begin[axis] * layout.strides[axis];
  graph[block].layout = std::move(layout);
  graph.nodes.back().as<Map>()->is_view = true;
  return block;
}

}  // namespace

Graph view_offsets(Graph graph) {
  std::map<std::pair<ValueId, Shape>, std::set<Dims>> places;
  for (const Node& node : graph.nodes) {
    const std::vector<Box> boxes = blocks_read(graph, node);
    for (size_t i = 0; i < boxes.size(); ++i) places[{node.inputs[i], boxes[i].shape()}].insert(boxes[i].begin);
  }
  std::erase_if(places, [&](const auto& entry) {
    const Value& source = graph[entry.first.first];
    const bool would_grow =
        source.constant && element_count(entry.first.second) * std::ssize(entry.second) > 2 * source.size();
    return entry.second.size() < kLeastPlaces || would_grow;
  });
  if (places.empty()) return graph;

  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    const std::vector<Box> boxes = blocks_read(current, node);
    std::map<int64_t, ValueId> blocks;
    for (size_t i = 0; i < boxes.size(); ++i) {
      if (places.contains({node.inputs[i], boxes[i].shape()})) blocks[i] = block_of(current, node.inputs[i], boxes[i]);
    }
    if (blocks.empty()) return {};
    MapBuilder map(current, current[node.output()].shape);
    const auto read = [&](int64_t input, Index index) {
      if (!blocks.contains(input)) return map.read(node.inputs[input], index);
      for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] - boxes[input].begin[axis];
      // As a literal, a block of one number would make the kernels differ again.
      const Value& block = current[blocks.at(input)];
      return map.load(blocks.at(input), block.type, block.shape, index);
    };
    node = map.make_node(map.splice(node.as<Map>()->expr, map.coords(), read).back(), node.output());
    return {};
  });
}

}  // namespace smelt
