#include <algorithm>
#include <set>

#include "compiler/ir/access.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantised/rewrites.h"
#include "compiler/support/notice.h"

namespace smelt {
namespace {

class Keeper {
 public:
  Keeper(const Graph& graph, bool multiplies_fp8)
      : varies_(depends_on_inputs(graph)), multiplies_fp8_(multiplies_fp8) {}

  std::vector<ValueId> visit(Rewriter& rewriter, Node& node) {
    Graph& graph = rewriter.graph();
    std::optional<ValueId> result;
    if (node.is<Conv>() || node.is<MatMul>()) result = rewrite_product(rewriter, node);
    if (node.is<Map>() && std::ranges::any_of(node.inputs, [&](ValueId id) { return epilogues_.contains(id); })) {
      epilogues_.insert(node.output());
      multiply_by_reciprocal(graph, node);
    }
    if (node.is<Map>() && is_byte(graph[node.output()].type) && !rewriter.uses().is_output(node.output()))
      result = quantise_parts(rewriter, node);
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
    if (const std::optional<ValueId> result = has_kernels ? multiply_codes(graph, node, x, w) : std::nullopt) {
      epilogues_.insert(*result);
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

  /// Quantises before a Concat, which then joins bytes.
  static std::optional<ValueId> quantise_parts(Rewriter& rewriter, const Node& node) {
    Graph& graph = rewriter.graph();
    const auto is_large = [&](ValueId id) { return graph[id].size() > 1; };
    const auto whole = std::ranges::find_if(node.inputs, is_large);
    if (std::ranges::count_if(node.inputs, is_large) != 1 || !is_float(graph[*whole].type)) return std::nullopt;
    const Node* producer = rewriter.producer(*whole);
    if (producer == nullptr || !producer->is<Concat>() || !rewriter.is_sole_reader(whole - node.inputs.begin()) ||
        !reads_elementwise(graph, node, *whole)) {
      return std::nullopt;
    }
    Node concat = *producer;
    const int64_t axis = concat.as<Concat>()->axis;
    int64_t first = 0;
    for (ValueId& part : concat.inputs) {
      MapBuilder map(graph, graph[part].shape);
      Index position = map.coords();
      position[axis] = position[axis] + first;
      first += graph[part].shape[axis];
      const auto read = [&](int64_t input, const Index& at) {
        return node.inputs[input] == *whole ? map.read(part) : map.read(node.inputs[input], at);
      };
      part = map.add(map.splice(node.as<Map>()->expr, position, read).back(), graph[node.output()].type);
    }
    return graph.add(concat.op, concat.inputs);
  }

  std::vector<bool> varies_;
  bool multiplies_fp8_;
  std::set<ValueId> epilogues_;  ///< What Maps compute from an integer product.
};

}  // namespace

Graph keep_quantised(Graph graph, bool multiplies_fp8) {
  if (std::ranges::none_of(graph.values, is_byte, &Value::type)) return graph;
  graph = fold_around_bytes(std::move(graph));
  Keeper keeper(graph, multiplies_fp8);
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) { return keeper.visit(rewriter, node); });
}

}  // namespace smelt
