#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/ir/access.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantised/rewrites.h"
#include "compiler/support/notice.h"

namespace smelt {
namespace {

/// Whether a coordinate serves as more than an index.
bool computes_with_position(const Expr& expr) {
  return std::ranges::any_of(expr.code, [&](const Instr& instr) {
    return instr.op != Op::Load && std::ranges::any_of(instr.args, [&](int arg) { return expr[arg].op == Op::Coord; });
  });
}

class Keeper {
 public:
  Keeper(const Graph& graph, bool multiplies_fp8, bool multiplies_codes)
      : varies_(depends_on_inputs(graph)), multiplies_fp8_(multiplies_fp8), multiplies_codes_(multiplies_codes) {}

  std::vector<ValueId> visit(Rewriter& rewriter, Node& node) {
    Graph& graph = rewriter.graph();
    std::optional<ValueId> result;
    if (node.is<Conv>() || node.is<MatMul>()) result = rewrite_product(rewriter, node);
    if (std::ranges::any_of(node.inputs, [&](ValueId id) { return after_products_.contains(id); })) {
      if (node.is<Map>()) multiply_by_reciprocal(graph, node);
      after_products_.insert(node.outputs.begin(), node.outputs.end());
    }
    if (node.is<Map>() && is_byte(graph[node.output()].type) && !rewriter.uses().is_output(node.output()))
      result = quantise_earlier(rewriter, node);
    if (result && after_products_.contains(node.output())) after_products_.insert(*result);
    return result ? std::vector{*result} : std::vector<ValueId>();
  }

 private:
  std::optional<ValueId> rewrite_product(Rewriter& rewriter, Node& node) {
    Graph& graph = rewriter.graph();
    const QuantisedOperand x(rewriter, varies_, node.inputs[0]);
    const QuantisedOperand w(rewriter, varies_, node.inputs[1]);
    const std::optional<DType> w_type = w.is_weight() && !x.is_weight() ? w.type() : std::nullopt;
    if (!w_type || graph[node.output()].size() == 0) return std::nullopt;
    const std::optional<DType> x_type = x.type();
    const bool has_kernels = is_integer(*w_type) ? x_type && is_integer(*x_type)
                                                 : multiplies_fp8_ && x_type == DType::E4M3 && w_type == x_type;
    if (has_kernels && !multiplies_codes_) {
      after_products_.insert(node.output());
      return std::nullopt;
    }
    if (const std::optional<ValueId> result = has_kernels ? multiply_codes(graph, node, x, w) : std::nullopt) {
      after_products_.insert(*result);
      return result;
    }
    if (is_fp8(*w_type)) {
      report_once(
          "products of 8-bit floats run in the type of --precision, with widened weights\n"
          "the tensor cores take them from sm_89 on, where both factors are E4M3");
      return std::nullopt;
    }
    node.inputs[1] = pack_matrix(graph, node, w).value_or(node.inputs[1]);
    return std::nullopt;
  }

  /// In `cast(round(x / scale) + zero)` or `cast(x / scale)`, the division would be half of an epilogue's instructions.
  static void multiply_by_reciprocal(Graph& graph, Node& node) {
    const Expr expr = node.as<Map>()->expr;
    const DType type = expr.result().type;
    if (!is_byte(type) || expr.result().op != Op::Cast) return;
    const Instr* inner = &expr[expr.result().args[0]];
    const Instr* sum = !is_fp8(type) && inner->op == Op::Add ? inner : nullptr;
    if (sum != nullptr) inner = &expr[sum->args[0]];
    if (!is_fp8(type) && inner->op != Op::Round) return;
    const Instr& division = is_fp8(type) ? *inner : expr[inner->args[0]];
    if (division.op != Op::Div) return;
    const Instr& divisor = expr[division.args[1]];
    if (divisor.op != Op::Load || !graph[node.inputs[divisor.integer]].constant) return;

    const auto inverse = [](const auto& e) { return 1 / e[0]; };
    const ValueId reciprocal = elementwise(graph, {node.inputs[divisor.integer]}, inverse, divisor.type);
    MapBuilder map(graph, graph[node.output()].shape);
    const Index old = map.splice(expr, map.coords(),
                                 [&](int64_t input, const Index& at) { return map.read(node.inputs[input], at); });
    Index index;
    for (const int arg : divisor.args) index.push_back(old[arg]);
    Scalar result = old[division.args[0]] * map.read(reciprocal, index);
    if (!is_fp8(type)) result = unary(Op::Round, result);
    node = map.make_node(cast(sum != nullptr ? result + old[sum->args[1]] : result, type), node.output());
  }

  /// Quantises before a Concat or a movement, so that the step which gives the floats can do it.
  static std::optional<ValueId> quantise_earlier(Rewriter& rewriter, const Node& node) {
    Graph& graph = rewriter.graph();
    const auto is_large = [&](ValueId id) { return graph[id].size() > 1; };
    const auto whole = std::ranges::find_if(node.inputs, is_large);
    if (std::ranges::count_if(node.inputs, is_large) != 1 || !is_float(graph[*whole].type)) return std::nullopt;
    const Node* producer = rewriter.producer(*whole);
    if (producer == nullptr || !rewriter.is_sole_reader(whole - node.inputs.begin()) ||
        !reads_elementwise(graph, node, *whole)) {
      return std::nullopt;
    }
    return producer->is<Concat>() ? quantise_parts(graph, node, *producer) : quantise_source(rewriter, node, *whole);
  }

  /// Moves the bytes as the Maps before `node` move the floats that become `whole`.
  static std::optional<ValueId> quantise_source(Rewriter& rewriter, const Node& node, ValueId whole) {
    Graph& graph = rewriter.graph();
    std::vector<Node> movements;
    ValueId source = whole;
    while (const Node* producer = rewriter.producer(source)) {
      if (!is_movement(*producer) || producer->inputs.size() != 1) break;
      const Value& moved = graph[producer->inputs[0]];
      if (moved.size() != graph[whole].size() || moved.type != graph[whole].type) break;
      source = movements.emplace_back(*producer).inputs[0];
    }
    if (movements.empty() || computes_with_position(node.as<Map>()->expr)) return std::nullopt;
    const DType type = graph[node.output()].type;
    MapBuilder map(graph, graph[source].shape);
    const auto read = [&](int64_t input, const Index& at) {
      return node.inputs[input] == whole ? map.read(source) : map.read(node.inputs[input], at);
    };
    const Index anywhere(graph[whole].rank(), map.integer(0));
    ValueId bytes = map.add(map.splice(node.as<Map>()->expr, anywhere, read).back(), type);
    for (const Node& movement : movements | std::views::reverse) {
      MapBuilder moved(graph, graph[movement.output()].shape);
      const auto read_bytes = [&](int64_t /*input*/, const Index& at) { return moved.read(bytes, at); };
      bytes = moved.add(moved.splice(movement.as<Map>()->expr, moved.coords(), read_bytes).back(), type);
    }
    return bytes;
  }

  static ValueId quantise_parts(Graph& graph, const Node& node, Node concat) {
    const ValueId whole = concat.output();
    const int64_t axis = concat.as<Concat>()->axis;
    int64_t first = 0;
    for (ValueId& part : concat.inputs) {
      MapBuilder map(graph, graph[part].shape);
      Index position = map.coords();
      position[axis] = position[axis] + first;
      first += graph[part].shape[axis];
      const auto read = [&](int64_t input, const Index& at) {
        return node.inputs[input] == whole ? map.read(part) : map.read(node.inputs[input], at);
      };
      part = map.add(map.splice(node.as<Map>()->expr, position, read).back(), graph[node.output()].type);
    }
    return graph.add(concat.op, concat.inputs);
  }

  std::vector<bool> varies_;
  bool multiplies_fp8_;
  bool multiplies_codes_;
  std::set<ValueId> after_products_;  ///< The values that depend on an 8-bit product.
};

}  // namespace

Graph keep_quantised(Graph graph, bool multiplies_fp8, bool multiplies_codes) {
  if (std::ranges::none_of(graph.values, is_byte, &Value::type)) return graph;
  graph = fold_around_bytes(std::move(graph));
  Keeper keeper(graph, multiplies_fp8, multiplies_codes);
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) { return keeper.visit(rewriter, node); });
}

}  // namespace smelt
