#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

constexpr int64_t kMultiple = 8;
/// The columns of the narrowest tile.
constexpr int64_t kTileColumns = 32;
constexpr int64_t kLargestMerged = 48;
constexpr double kFewestProducts = 1e7;

/// How many groups to make one: as many as fill a tile, in whole runs of channels.
int64_t merged_at_once(int64_t groups, int64_t inputs, int64_t outputs) {
  int64_t best = 1;
  if (inputs == 1 || (outputs >= kTileColumns / 2 && inputs % kMultiple == 0 && outputs % kMultiple == 0)) return best;
  for (int64_t count = 2; count * outputs <= (best > 1 ? kTileColumns : kLargestMerged); ++count) {
    if (groups % count == 0 && count * inputs % kMultiple == 0 && count * outputs % kMultiple == 0) best = count;
  }
  return best;
}

std::vector<ValueId> merge(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  Conv* conv = node.as<Conv>();
  if (conv == nullptr || conv->transposed || !has_constant_weights(graph, node)) return {};
  const Value weights = graph[node.inputs[1]];
  if (compute_type(weights.type) != DType::F32 || weights.size() == 0) return {};
  const int64_t inputs = weights.shape[1];
  const int64_t outputs = weights.shape[0] / conv->groups;
  const int64_t count = merged_at_once(conv->groups, inputs, outputs);
  if (count == 1 || product_count(graph, node) < kFewestProducts) return {};

  Shape shape = weights.shape;
  shape[1] *= count;
  MapBuilder map(graph, shape);
  Index index = map.coords();
  index[1] = index[1] - map.remainder(map.quotient(index[0], outputs), count) * inputs;
  node.inputs[1] = fold_now(graph, map.add(map.read_or(node.inputs[1], index, 0), weights.type));
  conv->groups /= count;
  return {};
}

}  // namespace

Graph merge_groups(Graph graph) { return Rewriter::run(std::move(graph), merge); }

}  // namespace smelt
