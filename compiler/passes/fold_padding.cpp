#include <optional>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/origins.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

constexpr int64_t kMostPlacements = 4096;

/// Where its input starts on each axis, if a node does nothing but put zeros around the spatial axes of that.
std::optional<Dims> zeros_before(Graph& graph, const Node& node) {
  if (!node.is<Map>() || node.inputs.size() != 1) return std::nullopt;
  const Value& from = graph[node.inputs[0]];
  const Value& to = graph[node.output()];
  if (from.type != to.type || from.rank() != to.rank() || from.size() == 0 || from.shape == to.shape)
    return std::nullopt;
  Shape choices;
  for (int64_t axis = 0; axis < to.rank(); ++axis) {
    choices.push_back(to.shape[axis] - from.shape[axis] + 1);
    if (choices.back() < 1 || (axis < 2 && choices.back() > 1)) return std::nullopt;
  }
  if (element_count(choices) > kMostPlacements) return std::nullopt;

  MapBuilder map(graph, to.shape);
  const Scalar element = map.inline_map(node, map.coords());
  const Dims strides = row_major_strides(choices);
  for (int64_t placement = 0; placement < element_count(choices); ++placement) {
    Dims starts;
    Index index;
    for (int64_t axis = 0; axis < to.rank(); ++axis) {
      starts.push_back(placement / strides[axis] % choices[axis]);
      index.push_back(map.coord(axis) - starts.back());
    }
    if (map.read_or(node.inputs[0], index, 0).id == element.id) return starts;
  }
  return std::nullopt;
}

std::vector<ValueId> fold(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  Conv* conv = node.as<Conv>();
  const Node* pad = conv != nullptr && !conv->transposed ? rewriter.producer(node.inputs[0]) : nullptr;
  const std::optional<Dims> starts = pad != nullptr ? zeros_before(graph, *pad) : std::nullopt;
  if (!starts) return {};
  for (size_t axis = 2; axis < starts->size(); ++axis) {
    const int64_t added = graph[pad->output()].shape[axis] - graph[pad->inputs[0]].shape[axis];
    conv->window.pads_begin[axis - 2] += (*starts)[axis];
    conv->window.pads_end[axis - 2] += added - (*starts)[axis];
  }
  node.inputs[0] = pad->inputs[0];
  merge_origins(node.origins, pad->origins);
  return {};
}

}  // namespace

Graph fold_padding(Graph graph) { return Rewriter::run(std::move(graph), fold); }

}  // namespace smelt
