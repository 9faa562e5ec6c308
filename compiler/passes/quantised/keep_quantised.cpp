#include <algorithm>
#include <set>

#include "compiler/ir/access.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantised/rewrites.h"

namespace smelt {
namespace {

class Keeper {
 public:
  explicit Keeper(const Graph& graph) : varies_(depends_on_inputs(graph)) {}

  std::vector<ValueId> visit(Rewriter& rewriter, Node& node) {
    Graph& graph = rewriter.graph();
    std::optional<ValueId> result;
    if (node.is<Conv>() || node.is<MatMul>()) result = rewrite_product(rewriter, node);
    if (node.is<Map>() && std::ranges::any_of(node.inputs, [&](ValueId id) { return epilogues_.contains(id); })) {
      if (is_float(graph[node.output()].type)) epilogues_.insert(node.output());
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
    const auto is_quantised = [&](const QuantisedOperand& operand) {
      MapBuilder map(graph, operand.shape());
      return element_count(operand.shape()) > 0 && operand.read(map, map.coords());
    };
    if (x.is_weight() || !w.is_weight() || graph[node.output()].size() == 0 || !is_quantised(w)) return std::nullopt;
    if (const std::optional<ValueId> result = is_quantised(x) ? multiply_codes(graph, node, x, w) : std::nullopt) {
      epilogues_.insert(*result);
      return result;
    }
    node.inputs[1] = pack_matrix(graph, node, w).value_or(node.inputs[1]);
    return std::nullopt;
  }

  /// In `cast(round(x / scale) + zero)`, the division would be half of an epilogue's instructions.
  static void multiply_by_reciprocal(Graph& graph, Node& node) {
    const Expr expr = node.as<Map>()->expr;
    const auto round = std::ranges::find(expr.code, Op::Round, &Instr::op);
    if (round == expr.code.end() || !is_byte(expr.result().type) || expr.result().op != Op::Cast) return;
    const Instr& division = expr[round->args[0]];
    const Instr& sum = expr[expr.result().args[0]];
    const auto rounded = static_cast<int>(round - expr.code.begin());
    const bool has_zero = sum.op == Op::Add && std::ranges::count(sum.args, rounded) == 1;
    if (division.op != Op::Div || !(has_zero || &sum == &*round)) return;
    const Instr& divisor = expr[division.args[1]];
    if (divisor.op != Op::Load || !graph[node.inputs[divisor.integer]].constant) return;

    const auto inverse = [](const auto& e) { return 1 / e[0]; };
    const ValueId reciprocal = elementwise(graph, {node.inputs[divisor.integer]}, inverse, divisor.type);
    MapBuilder map(graph, graph[node.output()].shape);
    const Index old = map.splice(expr, map.coords(), [&](int64_t input, const Index& at) { return map.read(node.inputs[input], at); });
    Index index;
    for (const int arg : divisor.args) index.push_back(old[arg]);
    Scalar result = unary(Op::Round, old[division.args[0]] * map.read(reciprocal, index));
    if (has_zero) result = result + old[sum.args[sum.args[0] == rounded ? 1 : 0]];
    node = map.make_node(cast(result, expr.result().type), node.output());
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
  std::set<ValueId> epilogues_;  ///< The floats that Maps compute from an integer product.
};

}  // namespace

Graph keep_quantised(Graph graph) {
  if (std::ranges::none_of(graph.values, is_byte, &Value::type)) return graph;
  graph = fold_around_bytes(std::move(graph));
  Keeper keeper(graph);
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) { return keeper.visit(rewriter, node); });
}

}  // namespace smelt
