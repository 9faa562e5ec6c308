#include <algorithm>
#include <numeric>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// The Map works out an index for each part.
constexpr size_t kMostParts = 9;
/// A Slice for each axis of a volume, and an Unsqueeze.
constexpr size_t kMostMovements = 4;

/// The values that one is moved from, nearest first.
std::vector<ValueId> sources_of(Rewriter& rewriter, ValueId value) {
  std::vector<ValueId> sources;
  for (const Node* node = rewriter.producer(value);
       node != nullptr && is_movement(*node) && sources.size() < kMostMovements;
       node = rewriter.producer(sources.back())) {
    sources.push_back(node->inputs[0]);
  }
  return sources;
}

std::optional<ValueId> common_source(Rewriter& rewriter, const std::vector<ValueId>& parts) {
  std::vector<ValueId> common = sources_of(rewriter, parts[0]);
  for (const ValueId part : parts) {
    const std::vector<ValueId> own = sources_of(rewriter, part);
    std::erase_if(common, [&](ValueId id) { return std::ranges::count(own, id) == 0; });
  }
  return common.empty() ? std::nullopt : std::optional(common.front());
}

/// Where an element of a part lies in one of its sources.
Index index_in(Rewriter& rewriter, ExprBuilder& builder, ValueId source, ValueId part, Index index) {
  while (part != source) {
    const Node& movement = *rewriter.producer(part);
    index = moved_from(builder, movement, index);
    part = movement.inputs[0];
  }
  return index;
}

/// Whether a part is the slice of one of its sources that starts at `first` along an axis, and has all of the others.
bool is_slice(Rewriter& rewriter, ValueId source, ValueId part, int64_t axis, int64_t first) {
  const Graph& graph = rewriter.graph();
  if (graph[source].rank() != graph[part].rank() || std::ranges::count(sources_of(rewriter, part), source) == 0)
    return false;
  Shape shape = graph[source].shape;
  shape[axis] = graph[part].shape[axis];
  if (shape != graph[part].shape) return false;
  ExprBuilder builder(shape);
  Index slice = builder.coords();
  slice[axis] = slice[axis] + first;
  return std::ranges::equal(index_in(rewriter, builder, source, part, builder.coords()), slice, {}, &Scalar::id,
                            &Scalar::id);
}

/// Where parts in a row are all the slices of one value, puts that in their place.
void undo_splits(Rewriter& rewriter, Node& node) {
  const Graph& graph = rewriter.graph();
  const int64_t axis = node.as<Concat>()->axis;
  std::vector<ValueId> parts;
  for (size_t next = 0; next < node.inputs.size();) {
    parts.push_back(node.inputs[next]);
    const std::vector<ValueId> sources = sources_of(rewriter, parts.back());
    size_t end = next;
    int64_t covered = 0;
    while (!sources.empty() && end < node.inputs.size() &&
           is_slice(rewriter, sources[0], node.inputs[end], axis, covered))
      covered += graph[node.inputs[end++]].shape[axis];
    const bool is_whole = end > next + 1 && covered == graph[sources[0]].shape[axis] &&
                          graph[sources[0]].type == graph[parts.back()].type;
    if (is_whole) parts.back() = sources[0];
    next = is_whole ? end : next + 1;
  }
  node.inputs = std::move(parts);
}

/// Whether a Concat's two parts are the end of their source and then its start.
bool is_roll(Rewriter& rewriter, const Node& node, ValueId source) {
  const Graph& graph = rewriter.graph();
  const int64_t axis = node.as<Concat>()->axis;
  return node.inputs.size() == 2 && graph[source].shape == graph[node.output()].shape &&
         is_slice(rewriter, source, node.inputs[0], axis, graph[node.inputs[1]].shape[axis]) &&
         is_slice(rewriter, source, node.inputs[1], axis, 0);
}

/// Choosing by whole blocks, rather than by elements, keeps accesses along the joined axis vectorised.
Index index_by_part(Rewriter& rewriter, ExprBuilder& builder, const Node& node, ValueId source) {
  const int64_t axis = node.as<Concat>()->axis;
  int64_t width = 0;
  for (const ValueId part : node.inputs) width = std::gcd(width, rewriter.graph()[part].shape[axis]);
  const Scalar block = builder.quotient(builder.coord(axis), width);
  Index chosen;
  int64_t first = 0;
  for (const ValueId part : node.inputs) {
    const int64_t blocks = rewriter.graph()[part].shape[axis] / width;
    Index within = builder.coords();
    within[axis] = (blocks > 1 ? clamp(block - first, 0, blocks - 1) : builder.integer(0)) * width +
                   builder.remainder(builder.coord(axis), width);
    Index own = index_in(rewriter, builder, source, part, within);
    for (size_t i = 0; i < chosen.size(); ++i) {
      if (own[i].id != chosen[i].id) own[i] = select(block < first, chosen[i], own[i]);
    }
    chosen = std::move(own);
    first += blocks;
  }
  return chosen;
}

std::vector<ValueId> join(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  const auto is_empty = [&](ValueId id) { return graph[id].size() == 0; };
  if (!node.is<Concat>() || std::ranges::any_of(node.inputs, is_empty)) return {};
  if (node.inputs.size() > 1) {
    undo_splits(rewriter, node);
    if (node.inputs.size() == 1) return {copy(graph, node.inputs[0], graph[node.output()].type)};
  }
  const std::optional<ValueId> source = common_source(rewriter, node.inputs);
  if (!source || node.inputs.size() > kMostParts) return {};

  MapBuilder map(graph, graph[node.output()].shape);
  Index index = map.coords();
  if (const int64_t axis = node.as<Concat>()->axis; is_roll(rewriter, node, *source)) {
    index[axis] = map.remainder(index[axis] + graph[node.inputs[1]].shape[axis], map.domain()[axis]);
  } else {
    index = index_by_part(rewriter, map, node, *source);
  }
  return {map.add(map.read(*source, index), graph[node.output()].type)};
}

}  // namespace

Graph join_slices(Graph graph) { return Rewriter::run(std::move(graph), join); }

}  // namespace smelt
