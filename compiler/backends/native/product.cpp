#include "compiler/backends/native/product.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/ir/access.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

/// Of an input this large, only what was written last is still in the cache.
constexpr int64_t kLargerThanCache = int64_t{20} << 20;

void arrange_along_depth(Task& task, const Node& node) {
  Dims order = identity_order(task.graph[node.inputs[1]].rank());
  if (const Conv* conv = node.as<Conv>()) {
    if (conv->transposed) std::swap(order[0], order[1]);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  } else {
    std::swap(order.back(), order.end()[-2]);
  }
  arrange_weight(task, node.inputs[1], order);
}

bool has_adjoining_windows(const Conv& conv, const Value& x, const Value& y) {
  const Window& window = conv.window;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    if (window.strides[axis] != window.size[axis] || window.reach(axis) != window.size[axis] ||
        window.pads_begin[axis] != 0 || y.shape[axis + 2] != x.shape[axis + 2] * window.size[axis])
      return false;
  }
  return conv.transposed && conv.groups == 1;
}

/// Moves the taps of a lone term from the depth to the columns, where that saves multiplying zeros.
void unfold_cells(Product& product) {
  Product::Term& term = product.terms.front();
  const Graph& graph = product.task.graph;
  const Conv* conv = term.node.as<Conv>();
  if (product.terms.size() > 1 || conv == nullptr || term.taps == 1 || product.columns * term.taps >= INT32_MAX / 4 ||
      !has_adjoining_windows(*conv, graph[term.node.inputs[0]], graph[term.node.output()]))
    return;
  product.cell = conv->window.size;
  product.rows /= term.taps;
  product.columns *= std::exchange(term.taps, 1);
}

bool add_term(Product& product, const Node& node) {
  Task& task = product.task;
  if (!node.is<Conv>() && !(node.is<MatMul>() && has_shared_weights(task.graph, node))) return false;
  arrange_along_depth(task, node);
  const Value& x = task.graph[node.inputs[0]];
  const Value& y = task.graph[node.output()];
  const Conv* conv = node.as<Conv>();
  const int64_t inner = conv != nullptr ? 1 : x.rank() - 1;
  const int64_t weights_inner = conv != nullptr ? (conv->transposed ? 0 : 1) : inner - 1;
  const int64_t groups = conv != nullptr ? conv->groups : 1;
  if (!(is_half(x.type) || (x.type == DType::F32 && task.allow_tf32)) || task.graph[node.inputs[1]].type != x.type ||
      y.size() == 0 || !has_whole_chunks(task, node.inputs[0], inner) ||
      !has_whole_chunks(task, node.inputs[1], weights_inner) ||
      (!product.terms.empty() && (x.type != product.type || inner != product.inner || groups != product.groups))) {
    return false;
  }
  product.type = x.type;
  product.inner = inner;
  product.groups = groups;
  product.rows = y.size() / y.shape[inner];
  product.columns = y.shape[inner] / groups;
  const Product::Term& term =
      product.terms.emplace_back(node, x.shape[inner] / groups, conv != nullptr ? element_count(conv->window.size) : 1);
  return term.channels * size_of(x.type) % kAccessAlignment == 0 && product.columns % kRun == 0 &&
         std::max(product.columns, term.channels * term.taps) < INT32_MAX / 4;
}

/// Whether a task is two nodes and a Map that does nothing with their results but add one to the other.
bool is_sum_of_two(const Task& task) {
  const std::vector<Node>& nodes = task.graph.nodes;
  const Node& map = nodes.back();
  if (nodes.size() != 3 || nodes[0].is<Map>() || nodes[1].is<Map>() || task.epilogue(nodes[0]) != &map ||
      task.epilogue(nodes[1]) != &map)
    return false;
  const Expr& expr = map.as<Map>()->expr;
  const auto term_of = [&](int id) {
    const ValueId read = expr[id].op == Op::Load ? map.inputs[expr[id].integer] : -1;
    return read == nodes[0].output() ? 1 : read == nodes[1].output() ? 2 : 0;
  };
  return std::ranges::all_of(expr.code, [&](const Instr& instr) {
    return std::ranges::none_of(instr.args, term_of) ||
           (instr.op == Op::Add && term_of(instr.args[0]) + term_of(instr.args[1]) == 3);
  });
}

/// The tensor that a task's prologue adjusts, if it has one that suits.
std::optional<ValueId> adjusted_input(const Task& task) {
  const Graph& graph = task.graph;
  const Node& map = graph.nodes[0];
  const Conv* conv = task.anchor().as<Conv>();
  if (conv == nullptr || conv->groups != 1 || !is_pointwise(*conv) || !map.is<Map>() ||
      map.output() != task.anchor().inputs[0] || map.inputs.size() < 2)
    return std::nullopt;
  const Value& result = graph[map.output()];
  const auto is_large = [&](ValueId id) { return graph[id].size() >= result.size(); };
  const auto found = std::ranges::find_if(map.inputs, is_large);
  const bool suits = std::ranges::count_if(map.inputs, is_large) == 1 && is_half(result.type) &&
                     graph[*found].type == result.type && reads_elementwise(graph, map, *found);
  return suits ? std::optional(*found) : std::nullopt;
}

KernelWriter::Variables with_results(const Product& product, KernelWriter::Variables variables) {
  variables.insert(
      variables.end(),
      {{"group", product.groups}, {"result_row", product.rows}, {"run", product.columns / kRun}, {"lane", kRun}});
  return variables;
}

}  // namespace

std::optional<Product> product_of(const Task& task) {
  const Node& anchor = task.anchor();
  const std::optional<ValueId> adjusted = adjusted_input(task);
  const bool is_single = task.graph.nodes.size() == (adjusted ? 1 : 0) + (task.epilogue() != nullptr ? 2 : 1);
  if (!is_contraction(anchor) || !(is_single || is_sum_of_two(task)) ||
      compute_type(task.operand_value(task.input_count()).type) != DType::F32) {
    return std::nullopt;
  }
  Product product{task};
  if (adjusted) product.prologue = task.graph.nodes[0];
  for (Node node : task.graph.nodes) {
    if (node.is<Map>()) continue;
    node.inputs[0] = adjusted.value_or(node.inputs[0]);
    if (!add_term(product, node)) return std::nullopt;
  }
  unfold_cells(product);
  return product;
}

int64_t Product::sum_over_terms(int64_t (*of_term)(const Product&, const Term&)) const {
  int64_t sum = 0;
  for (const Term& term : terms) sum += of_term(*this, term);
  return sum;
}

int64_t ProductTile::slots() const { return ceil_div(rows / 64 / warpgroups * columns / 16, split); }

ProductWriter::ProductWriter(const Product& product, const ProductTile& tile, Variables variables)
    : KernelWriter(product.task, with_results(product, std::move(variables))), product_(product), tile_(tile) {}

Index ProductWriter::spread(Scalar position, Shape shape) {
  const auto outermost = std::find_if(shape.begin(), shape.end() - 1, [](int64_t extent) { return extent > 1; });
  *outermost = std::max(*outermost, position.instr().range.max / element_count({outermost + 1, shape.end()}) + 1);
  return unflatten(position, shape);
}

Index ProductWriter::cell_position(Scalar column) {
  Shape shape = product_.cell;
  shape.push_back(product_.columns / element_count(product_.cell));
  return spread(column, shape);
}

Index ProductWriter::result_position(Scalar row, Scalar column) {
  Shape shape = task().operand_value(task().input_count()).shape;
  shape.erase(shape.begin() + product_.inner);
  const Shape& cell = product_.cell;
  for (size_t axis = 0; axis < cell.size(); ++axis) shape[axis + 1] /= cell[axis];
  Index position = spread(row, shape);
  if (!cell.empty()) {
    const Index place = cell_position(column);
    for (size_t axis = 0; axis < cell.size(); ++axis)
      position[axis + 1] = position[axis + 1] * cell[axis] + place[axis];
    column = place.back();
  }
  position.insert(position.begin() + product_.inner, variable("group") * product_.columns + column);
  return position;
}

nlohmann::json ProductWriter::describe(Holding holding, int64_t runs_in_flight) {
  const Index position = result_position(variable("result_row"), variable("run") * kRun + variable("lane"));
  const Scalar total = given("x[slot][lane]", DType::F32);
  // Biases for which there are no registers start the totals off.
  Scalar start = real(-0.0);  // Adding it changes nothing.
  Scalar result = total;
  for (const Product::Term& term : product_.terms) {
    Scalar& sum = holding.weights || tile_.split > 1 ? result : start;
    if (term.node.inputs.size() == 3) sum = sum + read(term.node.inputs[2], {position[product_.inner]});
  }
  if (const Node* map = task().epilogue()) {
    std::map<ValueId, Scalar> known{{product_.terms.front().node.output(), result}};
    known.emplace(product_.terms.back().node.output(), real(-0.0));
    result = apply_map(*map, position, known);
  }
  const Prefetched fetched = compute_prefetched(result, "x[slot][lane] = {};", holding);
  const int64_t input_bytes = task().graph[product_.terms.back().node.inputs[0]].byte_size();
  const int64_t column_blocks = ceil_div(product_.columns, tile_.columns);
  return {{"element", storage_name(product_.type)},
          {"rows", tile_.rows},
          {"columns", tile_.columns},
          {"warpgroups", tile_.warpgroups},
          {"tiles", tile_.rows / 64 / tile_.warpgroups},
          {"split", tile_.split},
          {"groups", product_.groups},
          {"column_blocks", column_blocks},
          {"places", ceil_div(product_.rows, tile_.rows) * column_blocks * product_.groups},
          // A step that shrinks a large tensor starts where the step that wrote it ended.
          {"backwards", input_bytes > std::max(kLargerThanCache, task().operand_span(task().input_count()))},
          {"row_type", product_.rows + tile_.rows > INT32_MAX ? "i64" : "int"},
          {"row_count", product_.rows},
          {"run_count", product_.columns / kRun},
          {"ragged_rows", product_.rows % tile_.rows != 0},
          {"ragged_columns", product_.columns % tile_.columns != 0},
          {"fetched",
           {{"declarations", fetched.declarations},
            {"weights", fetched.weights},
            {"activations", fetched.activations},
            {"arithmetic", fetched.arithmetic}}},
          {"start", start.instr().op == Op::Constant ? "" : compute({start}, "x[lane] = {};", true)},
          {"batch", fetched.reads_late ? runs_in_flight : 1},
          {"store", store(task().graph.outputs[0].value, position, total, true)}};
}

}  // namespace smelt::native
