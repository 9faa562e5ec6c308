#include <algorithm>

#include "compiler/import/helpers.h"
#include "compiler/import/matrix.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

ValueId import_einsum(NodeContext& node) { return einsum(node.graph, node.text("equation"), node.inputs()); }

ValueId import_gemm(NodeContext& node) {
  Graph& graph = node.graph;
  require(node.rank(0) == 2 && node.rank(1) == 2, "A and B must be matrices, but are {} and {}",
          format_shape(node.shape(0)), format_shape(node.shape(1)));
  node.ignore({"broadcast"});  // Opset 6 had to allow what later ones always do.
  const ValueId a = node.flag("transA") ? transpose(graph, node.input(0), {1, 0}) : node.input(0);
  const ValueId b = node.flag("transB") ? transpose(graph, node.input(1), {1, 0}) : node.input(1);
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  const bool adds = node.has_input(2) && beta != 0;
  const int64_t columns = graph[b].shape[1];
  if (alpha == 1 && !adds) return graph.add(MatMul{}, {a, b});
  if (alpha == 1 && beta == 1 && (node.shape(2) == Shape{columns} || node.shape(2) == Shape{1, columns})) {
    return graph.add(MatMul{}, {a, b, reshaped(graph, node.input(2), {columns})});
  }
  const DType type = node.type(0);
  const ValueId product = graph.add(MatMul{}, {a, b}, compute_type(type));
  MapBuilder map(graph, graph[product].shape);
  const auto scaled = [&](ValueId value, double factor) {
    const bool is_exact = is_float(type) || (alpha == 1 && beta == 1);
    return (is_exact ? map.read(value) : cast(map.read(value), DType::F64)) * factor;
  };
  const Scalar result = scaled(product, alpha);
  return map.add(adds ? result + scaled(node.input(2), beta) : result, type);
}

ValueId import_matmul(NodeContext& node) { return multiply_matrices(node.graph, node.input(0), node.input(1)); }

constexpr Operator kOperators[] = {
    {"Einsum", import_einsum, "Operands are contracted from left to right."},
    {"Gemm", import_gemm},
    {"MatMul", import_matmul},
};

}  // namespace

ValueId multiply_matrices(Graph& graph, ValueId a, ValueId b, std::optional<DType> type) {
  const int64_t a_rank = graph[a].rank();
  const int64_t b_rank = graph[b].rank();
  require(a_rank > 0 && b_rank > 0, "a scalar is no matrix");
  if (b_rank == 1) b = reshape(graph, b, {graph[b].shape[0], 1});
  const int64_t rank = std::max({a_rank, b_rank, int64_t{2}});
  const ValueId product = graph.add(MatMul{}, {with_rank(graph, a, rank), with_rank(graph, b, rank)}, type);
  Shape shape = graph[product].shape;
  if (a_rank == 1) shape.erase(shape.end() - 2);
  if (b_rank == 1) shape.pop_back();
  return reshaped(graph, product, shape);
}

Family matrix_operators() { return {"Matrix products", kOperators}; }

}  // namespace smelt::importer
