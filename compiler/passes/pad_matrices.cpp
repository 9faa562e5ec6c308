#include <algorithm>

#include "compiler/ir/few_rows.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/packed_matrix.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

constexpr int64_t kColumnMultiple = 8;
/// With fewer, the step that crops the result costs more than the tensor cores save.
constexpr double kFewestProducts = 2e7;

/// Constant weights are padded for free, so that pays even for a few columns.
bool has_weights_to_pad(const Graph& graph, const Node& node) {
  const Value& result = graph[node.output()];
  return has_shared_weights(graph, node) && has_constant_weights(graph, node) && !is_matrix_vector(graph, node) &&
         product_count(graph, node) >= kFewestProducts &&
         (compute_type(result.type) == DType::F32 || multiplies_bytes(graph, node));
}

/// With the last axes as long as `extents`.
ValueId padded(Graph& graph, ValueId value, const Shape& extents) {
  Shape shape = graph[value].shape;
  std::ranges::copy_backward(extents, shape.end());
  if (shape == graph[value].shape) return value;
  return fold_if_constant(graph, crop(graph, value, shape, Dims(shape.size(), 0)));
}

std::vector<ValueId> pad(Rewriter& rewriter, Node& node, int64_t k_multiple) {
  Graph& graph = rewriter.graph();
  if (!node.is<MatMul>()) return {};
  const Value result = graph[node.output()];
  const int64_t k = round_up(graph[node.inputs[0]].shape.back(), k_multiple);
  const int64_t columns = round_up(result.shape.back(), kColumnMultiple);
  const bool pads_k = k != graph[node.inputs[0]].shape.back();
  const Node* weights = rewriter.producer(node.inputs[1]);
  const bool pays = is_worth_tiling(graph, node) || (!pads_k && has_weights_to_pad(graph, node));
  if ((!pads_k && columns == result.shape.back()) || !pays || (pads_k && multiplies_bytes(graph, node)) ||
      (weights != nullptr && packed_matrix(graph, *weights))) {
    return {};
  }
  std::vector<ValueId> operands{padded(graph, node.inputs[0], {k}), padded(graph, node.inputs[1], {k, columns})};
  if (node.inputs.size() > 2) operands.push_back(padded(graph, node.inputs[2], {columns}));
  return {padded(graph, graph.add(node.op, operands, result.type), {result.shape.back()})};
}

}  // namespace

Graph pad_matrices(Graph graph, int64_t k_multiple) {
  // A decoder's variant for prompts shares its weights with that for tokens, and those with its embedding.
  if (graph.lengths && !graph.lengths->states.empty()) return graph;
  return Rewriter::run(std::move(graph),
                       [=](Rewriter& rewriter, Node& node) { return pad(rewriter, node, k_multiple); });
}

}  // namespace smelt
