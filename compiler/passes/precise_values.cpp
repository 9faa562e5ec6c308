#include "compiler/passes/precise_values.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/logit.h"
#include "compiler/ir/node_kinds.h"

namespace smelt {
namespace {

/// Padding for the tensor cores widens a 1x1 convolution on coordinates to this.
constexpr int64_t kMostGeometryTerms = 8;
/// A divisor to which this much is added keeps its size in 16 bits.
constexpr double kSafeAddend = 1.0 / 64;

/// A set of these is passed from the readers of a value to its producer.
using Needs = unsigned;
constexpr Needs kResolution = 1;           ///< A small absolute error.
constexpr Needs kInnerRange = 8;           ///< As kRange, but from too far off to be worth a layer in f32.
constexpr Needs kRange = 2 | kInnerRange;  ///< A small relative error, however small the value.
constexpr Needs kLogit = 4;                ///< The same as kResolution if the value is a sum, and otherwise nothing.
constexpr Needs kStream = 16;              ///< Headroom if the value is a sum.

bool is_square(const Instr& instr) { return instr.op == Op::Mul && instr.args[0] == instr.args[1]; }

/// What an instruction needs of its operand number `place`, given what is needed of its result.
Needs need_of_operand(const Expr& expr, const Instr& instr, size_t place, Needs needs) {
  const Instr& last = expr[instr.args.back()];
  const bool is_literal = last.op == Op::Constant;
  switch (instr.op) {
    case Op::Sin:
    case Op::Cos:
    case Op::Tan:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Rem: return kResolution;
    case Op::Cast: return is_integer(instr.type) ? kResolution : needs;
    case Op::Log: return kRange;
    case Op::Div: return place == 1 ? needs | kRange : needs;
    case Op::Pow:
      if (!is_literal) return needs | kInnerRange;
      if (last.real < 0) return needs | kRange;
      return last.real < 1 ? needs : needs & ~kRange;
    case Op::Mul: return is_square(instr) ? needs & ~kRange : needs;
    case Op::Add:
    case Op::Sub:
      if ((needs & kLogit) != 0) needs |= kResolution;
      // A difference, such as the width of a box, is small where its operands are close, and not where they are small.
      if (instr.op == Op::Sub && !is_literal) needs &= ~kRange | kInnerRange;
      // A variance from two moments is a sum of squares too.
      if (instr.op == Op::Sub && instr.type == DType::F64 && is_square(last)) needs &= ~kRange;
      [[fallthrough]];
    case Op::Max: return is_literal && std::abs(last.real) >= kSafeAddend ? needs & ~kRange : needs;
    case Op::Exp: return needs & kResolution;
    case Op::RoundF16:
    case Op::RoundBF16:
    case Op::Sigmoid:
    case Op::Tanh:
    case Op::Erf: return 0;
    default: return needs;
  }
}

/// What an expression needs of each of its `count` inputs.
std::vector<Needs> needs_of_inputs(const Expr& expr, Needs of_result, size_t count) {
  std::vector<Needs> inputs(count);
  std::vector<Needs> needs(expr.code.size());
  needs.back() = of_result;
  for (auto id = std::ssize(expr.code) - 1; id >= 0; --id) {
    const Instr& instr = expr.code[id];
    if (instr.op == Op::Load) inputs[instr.integer] |= needs[id];
    for (size_t place = 0; place < instr.args.size(); ++place) {
      if (is_float(expr[instr.args[place]].type))
        needs[instr.args[place]] |= need_of_operand(expr, instr, place, needs[id]);
    }
  }
  return inputs;
}

bool is_geometry(const Graph& graph, const Node& node) {
  const Shape& weights = graph[node.inputs[1]].shape;
  if (node.is<MatMul>()) return weights.end()[-2] <= kMostGeometryTerms;
  const Conv* conv = node.as<Conv>();
  return conv != nullptr && !conv->transposed && element_count(weights) <= kMostGeometryTerms * weights[0];
}

/// Those of the readers' needs that a contraction takes on, and asks of its operands in turn.
Needs needs_of_product(const Graph& graph, const Node& node, Needs asked) {
  if (node.is<Attention>()) return 0;
  const bool has_weights = graph[node.inputs[0]].constant || graph[node.inputs[1]].constant;
  const bool needs_range = (asked & kRange) == kRange || ((asked & kInnerRange) != 0 && !has_weights);
  return (is_geometry(graph, node) ? asked & kResolution : 0) | (needs_range ? kInnerRange : 0);
}

bool is_sum(const Node& node) {
  return node.is<Map>() && std::ranges::any_of(node.as<Map>()->expr.code, [](const Instr& instr) {
           return is_float(instr.type) && (instr.op == Op::Add || instr.op == Op::Sub);
         });
}

}  // namespace

std::vector<Precise> find_precise_values(const Graph& graph) {
  std::vector<Needs> needs(graph.values.size());
  std::vector<Precise> precise(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    Needs& own = needs[node->output()];
    if (is_contraction(*node)) own = needs_of_product(graph, *node, own);
    if ((own & kLogit) != 0 && is_sum(*node)) own |= kResolution;
    precise[node->output()].headroom = (own & kStream) != 0 && is_sum(*node);

    std::vector<Needs> inputs(node->inputs.size(), own);
    if (node->is<Reduce>() || node->is<Pool>()) inputs = {own & (~kRange | kInnerRange)};
    if (node->is<Map>()) inputs = needs_of_inputs(node->as<Map>()->expr, own, inputs.size());
    if (node->is<Softmax>()) inputs = {kLogit};
    if (node->is<Attention>()) std::fill_n(inputs.begin() + Attention::kFirstTerm, terms_of(*node).size(), kLogit);
    if (node->is<Norm>()) inputs = {node->as<Norm>()->centred ? 0 : kStream};
    // Scores that round to the same number would lose their order.
    if (node->is<TopK>() || node->is<Suppress>()) inputs.assign(inputs.size(), kResolution);
    if (node->is<RegionPool>()) inputs[1] = kResolution;
    if (node->is<Recurrent>()) continue;
    for (size_t i = 0; i < inputs.size(); ++i) needs[node->inputs[i]] |= inputs[i];
  }
  for (size_t id = 0; id < needs.size(); ++id) {
    precise[id].resolution = (needs[id] & kResolution) != 0;
    precise[id].range = (needs[id] & kRange) != 0;
  }
  return precise;
}

}  // namespace smelt
