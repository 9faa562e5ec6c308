#include "compiler/passes/axis_orders.h"

#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/packed_matrix.h"

namespace smelt {
namespace {

/// Whether a Map's last axis goes along the one that is innermost in a load's source.
bool reads_runs_last(const Expr& expr, const Instr& load, const Dims& source_order) {
  const Instr& innermost = expr[load.args[source_order.back()]];
  return innermost.op == Op::Coord && innermost.integer + 1 == std::ssize(source_order);
}

/// The order in which a Map meets the elements of one of its loads as they lie.
Dims order_of_load(const Graph& graph, const Node& node, const Instr& load, const std::vector<Dims>& orders,
                   OperandRules rules) {
  const Expr& expr = node.as<Map>()->expr;
  const Shape& domain = graph[node.output()].shape;
  const ValueId source = node.inputs[load.integer];
  const auto access = strided_access(expr, domain, load, dense_strides(graph[source].shape, orders[source]));
  bool decides_every_axis = access.has_value();
  for (size_t axis = 0; axis < domain.size() && access; ++axis) {
    decides_every_axis = decides_every_axis && (access->strides[axis] != 0 || domain[axis] == 1);
  }
  const bool same_rank = orders[source].size() == domain.size();
  Dims order = same_rank ? orders[source] : identity_order(domain.size());
  // Rows that are gathered from an image are no image, though they may have its rank.
  if (!access && same_rank && rules.is_current && order.back() + 1 != std::ssize(order) &&
      reads_runs_last(expr, load, order))
    return identity_order(domain.size());
  if (!decides_every_axis) return order;

  // Axes of extent 1 have no stride to sort by. They keep their place, in the source's order or else in the logical.
  Dims sorted = order;
  std::erase_if(sorted, [&](int64_t axis) { return domain[axis] == 1; });
  std::ranges::stable_sort(sorted, std::greater(), [&](int64_t axis) { return std::abs(access->strides[axis]); });
  auto next = sorted.begin();
  for (int64_t& axis : order) axis = domain[axis] == 1 ? axis : *next++;
  return order;
}

/// That of its largest input, unless only another one as large as the result keeps the `rows` of its reader together.
Dims order_of_reads(const Graph& graph, const Node& node, const std::vector<Dims>& orders, const Dims& rows,
                    OperandRules rules) {
  const Value& result = graph[node.output()];
  const auto size_read = [&](const Instr* load) { return graph[node.inputs[load->integer]].size(); };
  std::vector<const Instr*> loads;
  for (const Instr& instr : node.as<Map>()->expr.code) {
    if (instr.op == Op::Load && !graph[node.inputs[instr.integer]].constant) loads.push_back(&instr);
  }
  if (loads.empty()) return identity_order(result.rank());
  std::ranges::stable_sort(loads, {}, size_read);
  for (auto load = loads.rbegin(); load != loads.rend() && !rows.empty() && size_read(*load) >= result.size(); ++load) {
    Dims order = order_of_load(graph, node, **load, orders, rules);
    if (std::ranges::count(rows, order.back()) > 0) return order;
  }
  return order_of_load(graph, node, *loads.back(), orders, rules);
}

Dims natural_order(const Graph& graph, const Node& node, const std::vector<Dims>& orders, const Dims& rows,
                   OperandRules rules) {
  const size_t rank = graph[node.output()].rank();
  if (node.is<Map>()) return order_of_reads(graph, node, orders, rows, rules);
  if (node.is<Conv>()) return rules.order(graph, node, 0);
  // With the heads side by side, the transpose and reshape that follow in a transformer are a view.
  if (node.is<Attention>()) return {0, 2, 1, 3};
  if (node.is<Recurrent>()) return {0, 2, 1, 3};  // Likewise the directions.
  if (node.is<MatMul>() || node.is<Suppress>() || node.is<Custom>()) return identity_order(rank);
  if (node.is<RegionPool>()) return orders[node.inputs[0]];
  return orders[std::ranges::max(node.inputs, {}, [&](ValueId id) { return graph[id].size(); })];
}

}  // namespace

Dims OperandRules::order(const Graph& graph, const Node& node, size_t input) const {
  const size_t rank = graph[node.inputs[input]].rank();
  if (input == 1 && needs_k_innermost(graph, node)) return transposed_order(rank);
  return node.is<Conv>() && channels_last ? channels_last_order(rank) : identity_order(rank);
}

bool OperandRules::needs_k_innermost(const Graph& graph, const Node& node) const {
  // Constant weights need no copy, so one of the rows pays for a smaller product.
  constexpr double kFewestProducts = 4e6;
  const bool has_weights = node.is<MatMul>() && graph[node.inputs[1]].constant && has_shared_weights(graph, node);
  return is_current && (has_weights ? is_worth_tiling(graph, node, kFewestProducts) : is_worth_tiling(graph, node));
}

bool OperandRules::reads_from_caller(const Graph& graph, const Node& node) const {
  constexpr int64_t kFewestElements = int64_t{1} << 18;
  return is_current && !graph.lengths && node.is<Attention>() && graph[node.inputs[1]].size() >= kFewestElements;
}

bool OperandRules::reads_channel_slice(const Graph& graph, const Node& node, size_t input) const {
  constexpr int64_t kLargeImage = int64_t{1} << 20;
  constexpr int64_t kLongRun = 64;
  constexpr int64_t kOneAccess = 16;
  if (!is_current || !channels_last || !node.is<Conv>() || input != 0) return false;
  const Value& image = graph[node.inputs[input]];
  const int64_t pixel_bytes = image.shape[1] * size_of(image.type);
  return image.size() >= kLargeImage ? pixel_bytes >= kLongRun : fills_concats_early && pixel_bytes >= kOneAccess;
}

std::optional<ValueId> rearranged_source(const Graph& graph, const Uses& uses, ValueId value) {
  const int producer = uses.producer(value);
  if (producer == Uses::kNone || !is_movement(graph.nodes[producer]) || graph[value].size() <= 1) return std::nullopt;
  const Node& movement = graph.nodes[producer];
  const ValueId source = movement.inputs[0];
  const bool suits = uses.producer(source) != Uses::kNone && uses.sole_consumer(source) == producer &&
                     graph[source].type == graph[value].type && !is_copy(graph, movement) &&
                     one_to_one_strides(graph, movement, source);
  return suits ? std::optional(source) : std::nullopt;
}

std::vector<Dims> choose_axis_orders(const Graph& graph, OperandRules rules) {
  std::vector<std::optional<Dims>> wanted(graph.values.size());
  for (const Port& port : graph.outputs) wanted[port.value] = identity_order(graph[port.value].rank());
  std::vector<Dims> rows(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (const Norm* norm = node->as<Norm>(); norm != nullptr && rules.is_current) rows[node->inputs[0]] = norm->axes;
    for (size_t i = 0; i < node->inputs.size() && (is_contraction(*node) || node->is<Custom>()); ++i) {
      wanted[node->inputs[i]] = rules.order(graph, *node, i);
    }
  }

  std::vector<Dims> orders;
  for (const Value& value : graph.values) orders.push_back(identity_order(value.rank()));
  for (const Node& node : graph.nodes) {
    const ValueId result = node.output();
    const bool is_free_to_choose = !is_contraction(node) && !node.is<Custom>() && wanted[result];
    orders[result] = is_free_to_choose ? *wanted[result] : natural_order(graph, node, orders, rows[result], rules);
    if (packed_matrix(graph, node)) orders[result] = transposed_order(graph[result].rank());
    if (node.is<TopK>()) orders[node.outputs[1]] = orders[result];
  }
  return orders;
}

}  // namespace smelt
