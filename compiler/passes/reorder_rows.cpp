#include <algorithm>
#include <map>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/axis_orders.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

Shape rows_of(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

/// A new order of rows: their number is split into `digits`, which are then permuted.
struct RowOrder {
  Shape digits;
  Dims order;

  Shape shape_with(int64_t columns) const {
    Shape shape = permute(digits, order);
    shape.push_back(columns);
    return shape;
  }

  /// Where the element at `index` of `shape` goes.
  Index forward(ExprBuilder& builder, const Index& index, const Shape& shape) const {
    const Scalar row = builder.flatten({index.begin(), index.end() - 1}, row_major_strides(rows_of(shape)));
    const Index parts = builder.unflatten(row, digits);
    Index moved;
    for (const int64_t digit : order) moved.push_back(parts[digit]);
    moved.push_back(index.back());
    return moved;
  }

  /// The element of `shape` that goes to the builder's position.
  Index backward(ExprBuilder& builder, const Shape& shape) const {
    const Index moved = builder.coords();
    const Scalar row = builder.flatten({moved.begin(), moved.end() - 1}, permute(row_major_strides(digits), order));
    Index index = builder.unflatten(row, rows_of(shape));
    index.push_back(moved.back());
    return index;
  }
};

/// Guesses the order in which the rows of a movement's result lie in its source. A wrong guess is still a permutation.
RowOrder order_in_source(const Graph& graph, const Node& movement, const Dims& source_strides) {
  const Shape rows = rows_of(graph[movement.output()].shape);
  ExprBuilder map({});
  const auto address_of = [&](int64_t row) {
    Index index = map.unflatten(map.integer(row), rows);
    index.push_back(map.integer(0));
    return map.flatten(moved_from(map, movement, index), source_strides).instr().integer;
  };
  const Lattice lattice = guess_lattice(element_count(rows), address_of);
  return {lattice.extents, order_of(lattice.strides)};
}

std::optional<StridedAccess> access_of(Scalar load, const Dims& strides) {
  const Expr expr = load.builder->finish(load);
  return strided_access(expr, load.builder->domain(), expr.result(), strides);
}

/// Whether a node that reads `result` would do so with strides alone, were its rows reordered.
bool follows_for_free(const Graph& graph, const Node& reader, ValueId result, const RowOrder& rows) {
  if (!reader.is<Map>()) return false;
  const Shape& shape = graph[result].shape;
  const Shape reordered = rows.shape_with(shape.back());
  ExprBuilder builder(graph[reader.output()].shape);
  bool is_strided = true;
  builder.splice(reader.as<Map>()->expr, builder.coords(), [&](int64_t input, const Index& index) {
    const Value& value = graph[reader.inputs[input]];
    if (reader.inputs[input] != result) return builder.load(input, value.type, value.shape, index);
    const Scalar load = builder.load(input, value.type, reordered, rows.forward(builder, index, shape));
    is_strided = is_strided && access_of(load, row_major_strides(reordered));
    return load;
  });
  return is_strided;
}

/// A product's result, or for one of codes that of the Map which scales it.
ValueId true_result(const Graph& graph, const Uses& uses, ValueId result) {
  const int reader = uses.sole_consumer(result);
  if (reader == Uses::kNone || !multiplies_bytes(graph, graph.nodes[uses.producer(result)])) return result;
  const Node& map = graph.nodes[reader];
  const auto is_own = [&](ValueId id) { return id == result || graph[id].constant; };
  const bool scales = map.is<Map>() && reads_elementwise(graph, map, result) && !uses.is_output(map.output()) &&
                      std::ranges::all_of(map.inputs, is_own);
  return scales ? map.output() : result;
}

}  // namespace

Graph reorder_rows(Graph graph) {
  const std::vector<Dims> orders = choose_axis_orders(graph, {.is_current = false});
  const Graph before = graph;
  std::map<std::pair<ValueId, size_t>, ValueId> matrices;  // By weights and rank: layers may share them.
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    const Uses& uses = rewriter.uses();
    if (!node.is<MatMul>() || !has_shared_weights(current, node) || !current[node.inputs[1]].constant) return {};
    const Node* found = rewriter.producer(node.inputs[0]);
    if (found == nullptr || !is_movement(*found) || found->inputs[0] >= std::ssize(orders)) return {};
    const Node movement = *found;
    const Value source = current[movement.inputs[0]];
    const Shape shape = current[movement.output()].shape;
    if (source.constant || element_count(shape) == 0) return {};

    const Dims strides = dense_strides(source.shape, orders[movement.inputs[0]]);
    const RowOrder rows = order_in_source(current, movement, strides);
    if (std::ranges::is_sorted(rows.order)) return {};
    MapBuilder operand(current, rows.shape_with(shape.back()));
    const Scalar element = operand.inline_map(movement, rows.backward(operand, shape));
    const std::optional<StridedAccess> access = access_of(element, strides);
    const ValueId read = true_result(before, uses, node.output());
    const auto follows = [&](int reader) { return follows_for_free(before, before.nodes[reader], read, rows); };
    if (!access || !same_addressing(operand.domain(), access->strides, row_major_strides(operand.domain())) ||
        !std::ranges::all_of(uses.consumers(read), follows))
      return {};

    std::vector<ValueId> operands = node.inputs;
    operands[0] = operand.add(element, current[movement.output()].type);
    const Value result = current[node.output()];
    Shape weights(rows.digits.size() - 1, 1);
    weights.insert(weights.end(), {shape.back(), result.shape.back()});
    const auto [matrix, is_new] = matrices.try_emplace({operands[1], weights.size()});
    if (is_new) {
      matrix->second = current.add_value(current[operands[1]].type, weights);
      set_constant(current, matrix->second, current[operands[1]].constant->reshaped(weights), {operands[1]});
    }
    operands[1] = matrix->second;
    const ValueId product = current.add(MatMul{}, operands, result.type);
    current.current_origins.clear();
    MapBuilder back(current, result.shape);
    return {back.add(back.read(product, rows.forward(back, back.coords(), result.shape)), result.type)};
  });
}

}  // namespace smelt
