#include <algorithm>

#include "compiler/ir/head_sizes.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

constexpr int64_t kMultiple = 8;
/// With fewer queries or keys, the copies cost more than the tensor cores save.
constexpr int64_t kFewestRows = 16;

ValueId widened(Graph& graph, ValueId value) {
  Shape shape = graph[value].shape;
  if (shape.back() % kMultiple == 0) return value;
  shape.back() = round_up(shape.back(), kMultiple);
  return crop(graph, value, shape, Dims(shape.size(), 0));
}

std::vector<ValueId> pad(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  if (!node.is<Attention>()) return {};
  const Value result = graph[node.output()];
  const Shape keys = graph[node.inputs[1]].shape;
  if ((keys[3] % kMultiple == 0 && result.shape[3] % kMultiple == 0) || compute_type(result.type) != DType::F32 ||
      std::max(keys[3], result.shape[3]) > largest_fused_head(DType::F16) ||
      std::min(keys[2], result.shape[2]) < kFewestRows) {
    return {};
  }
  std::vector<ValueId> operands = node.inputs;
  for (size_t at = 0; at < Attention::kFirstTerm; ++at) operands[at] = widened(graph, operands[at]);
  return {crop(graph, graph.add(node.op, operands, result.type), result.shape, Dims(result.shape.size(), 0))};
}

}  // namespace

Graph pad_heads(Graph graph) { return Rewriter::run(std::move(graph), pad); }

}  // namespace smelt
