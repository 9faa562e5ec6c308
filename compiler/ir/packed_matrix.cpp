#include "compiler/ir/packed_matrix.h"

#include <algorithm>

#include "compiler/ir/map_builder.h"

namespace smelt {
namespace {

Scalar weight(ExprBuilder& builder, const Graph& graph, const PackedMatrix& matrix) {
  const Scalar k = builder.coord(std::ssize(builder.domain()) - 2);
  const auto read = [&](ValueId id, int64_t divisor) {
    Index index = builder.coords();
    index.end()[-2] = builder.quotient(k, divisor);
    return builder.load(id, graph[id].type, graph[id].shape, index);
  };
  Scalar code = read(matrix.codes, 8 / matrix.bits);
  if (matrix.bits == 4)
    code = binary(Op::And, binary(Op::ShiftRight, code, cast(builder.remainder(k, 2) * 4, DType::U8)), 15);
  const Scalar wide = cast(code, DType::F32);
  const Scalar centred = wide - cast(read(matrix.zeros, matrix.block), DType::F32);
  return centred * read(matrix.scales, matrix.block);
}

}  // namespace

ValueId add_unpacking(Graph& graph, const PackedMatrix& matrix, DType type) {
  Shape shape = graph[matrix.codes].shape;
  shape.end()[-2] *= 8 / matrix.bits;
  MapBuilder map(graph, shape);
  return map.add(weight(map, graph, matrix), type);
}

std::optional<PackedMatrix> packed_matrix(const Graph& graph, const Node& node) {
  const Value& result = graph[node.output()];
  const auto is_alike = [&](ValueId id) { return graph[id].rank() == result.rank() && graph[id].size() > 0; };
  if (!node.is<Map>() || node.inputs.size() != 3 || result.rank() < 2 || !std::ranges::all_of(node.inputs, is_alike))
    return std::nullopt;
  PackedMatrix matrix{.codes = node.inputs[0], .zeros = node.inputs[1], .scales = node.inputs[2]};
  const int64_t k = result.shape.end()[-2];
  matrix.bits = 8 * graph[matrix.codes].shape.end()[-2] / std::max<int64_t>(k, 1);
  if (graph[matrix.codes].type != DType::U8 || graph[matrix.zeros].type != DType::U8 ||
      compute_type(graph[matrix.scales].type) != DType::F32 || (matrix.bits != 4 && matrix.bits != 8)) {
    return std::nullopt;
  }
  const Expr& expr = node.as<Map>()->expr;
  ExprBuilder builder(result.shape);
  const auto read = [&](int64_t input, const Index& index) {
    const ValueId id = node.inputs[input];
    return builder.load(id, graph[id].type, graph[id].shape, index);
  };
  const Scalar found = builder.splice(expr, builder.coords(), read).back();
  for (const int64_t block : block_sizes_in(expr, k)) {
    matrix.block = block;
    if (weight(builder, graph, matrix).id == found.id) return matrix;
  }
  return std::nullopt;
}

Dims block_sizes_in(const Expr& expr, int64_t k) {
  Dims sizes{k};
  for (const Instr& instr : expr.code) {
    if (instr.op == Op::Quotient && instr.integer < k) sizes.push_back(instr.integer);
  }
  std::ranges::sort(sizes, std::greater());
  return sizes;
}

}  // namespace smelt
