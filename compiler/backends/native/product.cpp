#include "compiler/backends/native/product.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/access.h"
#include "compiler/ir/node_kinds.h"

namespace smelt::native {
namespace {

/// With fewer rows or columns, a tile is mostly empty. Only the tensor cores can afford that, for one matrix.
constexpr int64_t kLeastSide = 16;
/// Below this, the pipeline takes longer to fill than the ordinary cores need without it.
constexpr int64_t kFewestFlopsByFma = 20'000'000;

void arrange_along_k(Task& task, const Node& node) {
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

/// Moves the taps of a lone term from K to the columns, where that saves multiplying zeros.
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
  if (!node.is<Conv>() && !node.is<MatMul>()) return false;
  arrange_along_k(task, node);
  const Value& x = task.graph[node.inputs[0]];
  const Value& y = task.graph[node.output()];
  const Conv* conv = node.as<Conv>();
  const int64_t inner = conv != nullptr ? 1 : x.rank() - 1;
  const int64_t weights_inner = conv != nullptr ? (conv->transposed ? 0 : 1) : inner - 1;
  const bool is_batched = conv == nullptr && !has_shared_weights(task.graph, node);
  const int64_t batch = is_batched ? element_count({y.shape.begin(), y.shape.end() - 2}) : 1;
  const int64_t groups = conv != nullptr ? conv->groups : batch;
  const bool is_real = (is_half(x.type) || x.type == DType::F32) && task.graph[node.inputs[1]].type == x.type;
  const bool is_loaded = task.operand_of(node.inputs[0]) >= 0;
  if (!(is_real || is_byte(x.type)) || y.size() == 0 || (is_loaded && !has_whole_chunks(task, node.inputs[0], inner)) ||
      !has_whole_chunks(task, node.inputs[1], weights_inner) ||
      (!product.terms.empty() && (x.type != product.type || inner != product.inner || groups != product.groups))) {
    return false;
  }
  product.type = x.type;
  product.inner = inner;
  product.groups = groups;
  product.rows = y.size() / y.shape[inner] / batch;
  product.columns = y.shape[inner] * batch / groups;
  const Product::Term& term = product.terms.emplace_back(node, x.shape[inner] * batch / groups,
                                                         conv != nullptr ? element_count(conv->window.size) : 1);
  if (is_batched && (std::min(product.rows, product.columns) < kLeastSide || batch > INT32_MAX / 4)) return false;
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

/// How the Map after a MatMul reads its columns, if that is in pairs that a thread can hold.
std::optional<PairedReads> pairs_of(const Task& task) {
  const Graph& graph = task.graph;
  const Node& node = graph.nodes[0];
  if (graph.nodes.size() != 2 || !node.is<MatMul>() || !is_float(graph[node.output()].type)) return std::nullopt;
  const std::optional<PairedReads> reads = paired_reads(graph, graph.nodes[1], node.output());
  Shape shape = graph[node.output()].shape;
  if (!reads || reads->distance == 0 || reads->distance % kColumnSet != 0 ||
      !reads->covers(std::exchange(shape.back(), reads->columns))) {
    return std::nullopt;
  }
  const bool keeps_rows = graph[graph.nodes[1].output()].shape == shape && std::ranges::is_sorted(reads->order);
  return keeps_rows ? reads : std::nullopt;
}

}  // namespace

std::optional<Product> product_of(const Task& task, const GpuModel& gpu) {
  const Node& anchor = task.anchor();
  const std::optional<ValueId> adjusted = adjusted_input(task);
  const bool is_single = task.graph.nodes.size() == (adjusted ? 1 : 0) + (task.epilogue() != nullptr ? 2 : 1);
  const std::optional<PairedReads> pairs = pairs_of(task);
  const DType result = task.operand_value(task.input_count()).type;
  if (!is_contraction(anchor) || !(is_single || pairs || is_sum_of_two(task)) ||
      !(compute_type(result) == DType::F32 || result == DType::I32 || is_byte(result))) {
    return std::nullopt;
  }
  Product product{.task = task, .pairs = pairs};
  if (adjusted) product.prologue = task.graph.nodes[0];
  for (Node node : task.graph.nodes) {
    if (node.is<Map>()) continue;
    node.inputs[0] = adjusted.value_or(node.inputs[0]);
    if (!add_term(product, node)) return std::nullopt;
  }
  unfold_cells(product);
  product.by_fma = product.type == DType::F32 && !(task.allow_tf32 && gpu.multiplies(DType::F32));
  const bool suits = product.by_fma
                         ? std::min(product.rows, product.columns) >= kLeastSide && task.flops() >= kFewestFlopsByFma
                         : gpu.multiplies(product.type);
  return suits ? std::optional(std::move(product)) : std::nullopt;
}

std::optional<ProductChain> product_chain_of(const Task& task) {
  const std::vector<Node>& nodes = task.graph.nodes;
  const auto after = [&](const Node* node) { return node + (task.epilogue(*node) == node + 1 ? 2 : 1); };
  const Node* end = nodes.data() + nodes.size();
  const Node* first = nodes.data();
  const Node* second = after(first);
  if (first->is<Map>() || second == end || second->is<Map>() || after(second) != end) return std::nullopt;
  const ValueId middle = second[-1].output();
  const Conv* conv = second->as<Conv>();
  const auto has_weights = [&](const Node* node) {
    return is_contraction(*node) &&
           std::all_of(node->inputs.begin() + 1, node->inputs.end(), [&](ValueId id) { return is_weight(task, id); });
  };
  if (!has_weights(first) || !has_weights(second) || second->inputs[0] != middle ||
      Uses(task.graph).consumers(middle).size() > 1 || Uses(task.graph).consumers(first->output()).size() > 1 ||
      (conv != nullptr && !is_pointwise(*conv)) || compute_type(output_of(task).type) != DType::F32) {
    return std::nullopt;
  }
  ProductChain chain{.first = {.task = task}};
  if (!add_term(chain.first, *first)) return std::nullopt;
  chain.second.task = chain.first.task;
  if (!add_term(chain.second, *second)) return std::nullopt;
  chain.first.task = chain.second.task;
  const bool suits = is_half(chain.first.type) && chain.second.type == chain.first.type &&
                     chain.second.inner == chain.first.inner && chain.second.rows == chain.first.rows &&
                     task.graph[middle].rank() == output_of(task).rank() && chain.first.groups == 1 &&
                     chain.second.groups == 1;
  return suits ? std::optional(std::move(chain)) : std::nullopt;
}

bool is_tiled_by_fma(const Task& task, const GpuModel& gpu) {
  const std::optional<Product> product = product_of(task, gpu);
  return product && product->by_fma;
}

int64_t Product::scaling_vectors() const {
  const Node* map = is_byte(type) ? task.epilogue() : nullptr;
  const auto is_vector = [&](ValueId id) { return is_weight(task, id) && task.graph[id].size() > 1; };
  return map != nullptr ? std::ranges::count_if(map->inputs, is_vector) : 0;
}

int64_t Product::epilogue_activation_bytes() const {
  const Node& last = task.graph.nodes.back();
  int64_t bytes = 0;
  for (const ValueId id : last.inputs) {
    if (last.is<Map>() && task.operand_of(id) >= 0 && !is_weight(task, id) && task.graph[id].size() >= columns)
      bytes += size_of(task.graph[id].type);
  }
  return bytes;
}

int64_t Product::sum_over_terms(int64_t (*of_term)(const Product&, const Term&)) const {
  int64_t sum = 0;
  for (const Term& term : terms) sum += of_term(*this, term);
  return sum;
}

}  // namespace smelt::native
