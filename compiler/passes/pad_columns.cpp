#include "compiler/ir/few_rows.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

constexpr int64_t kMultiple = 8;
/// With fewer, the step that crops the result costs more than the tensor cores save.
constexpr double kFewestProducts = 2e7;

std::vector<ValueId> pad(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  if (!node.is<MatMul>() || !has_shared_weights(graph, node) || is_matrix_vector(graph, node)) return {};
  const Value result = graph[node.output()];
  const int64_t k = graph[node.inputs[0]].shape.back();
  if (result.shape.back() % kMultiple == 0 || k % kMultiple != 0 ||
      static_cast<double>(result.size()) * static_cast<double>(k) < kFewestProducts ||
      (compute_type(result.type) != DType::F32 && !multiplies_bytes(graph, node)) ||
      !has_constant_weights(graph, node)) {
    return {};
  }
  std::vector<ValueId> operands = node.inputs;
  for (size_t at = 1; at < operands.size(); ++at) {
    Shape shape = graph[operands[at]].shape;
    shape.back() = round_up(shape.back(), kMultiple);
    operands[at] = fold_now(graph, crop(graph, operands[at], shape, Dims(shape.size(), 0)));
  }
  return {crop(graph, graph.add(node.op, operands, result.type), result.shape, Dims(result.shape.size(), 0))};
}

}  // namespace

Graph pad_columns(Graph graph) {
  // A decoder's variant for prompts shares its weights with that for tokens, and those with its embedding.
  if (graph.lengths && !graph.lengths->states.empty()) return graph;
  return Rewriter::run(std::move(graph), pad);
}

}  // namespace smelt
