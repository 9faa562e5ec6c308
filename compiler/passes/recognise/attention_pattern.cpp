#include "compiler/passes/recognise/attention_pattern.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/tape.h"

namespace smelt {
namespace {

/// The most operators between the product and the softmax.
constexpr int kDeepest = 8;

using Match = std::optional<AttentionWeights>;

class Matcher {
 public:
  Matcher(Recogniser& recogniser, Formula& formula)
      : recogniser_(recogniser), graph_(recogniser.graph()), formula_(formula) {}

  Match weights(Scalar term) {
    term = formula_.open(term);
    const std::optional<Truncated> truncated = match_truncated(recogniser_, formula_, term, 3, 0);
    if (truncated) term = formula_.open(truncated->kept);
    const std::optional<Scalar> guarded = behind_nan_guard(term);
    if (guarded) term = *guarded;
    if (!reads_private_value(term, guarded ? 2 : 1)) return std::nullopt;
    if (const Node* conversion = formula_.source<Map>(term)) {
      term = formula_.open(formula_.inline_map(*conversion, formula_.operands(term)));
      if (!reads_private_value(term, 1)) return std::nullopt;
    }

    const Node* node = formula_.source<Softmax>(term);
    if (node == nullptr || !reads_same_matrices(term)) return std::nullopt;
    const Value& logits = graph_[node->inputs[0]];
    if (node->as<Softmax>()->log || node->as<Softmax>()->axes != Dims{logits.rank() - 1}) return std::nullopt;
    Scalar logit = formula_.read(node->inputs[0], formula_.operands(term));
    if (truncated) {
      const std::optional<Truncated> seen = match_truncated(recogniser_, formula_, logit, 3, -HUGE_VAL);
      if (!seen || seen->length.id != truncated->length.id) return std::nullopt;
      logit = seen->kept;
    }
    Match match = scores(logit, kDeepest);
    if (!match) return std::nullopt;
    if (truncated) match->key_count = truncated->length;
    match->logit_type = logits.type;
    match->nan_becomes_zero = guarded.has_value();
    return match;
  }

 private:
  bool reads_private_value(Scalar term, size_t readers) const {
    return term.instr().op == Op::Load && recogniser_.is_private(Formula::value_read_by(term), readers);
  }

  /// Whether a Load reads a tensor that differs from the domain at most in how its batch axes are split.
  bool reads_same_matrices(Scalar load) {
    const Shape& shape = graph_[Formula::value_read_by(load)].shape;
    const Shape& domain = formula_.domain();
    if (shape.size() < 2 || element_count(shape) != element_count(domain) ||
        !std::equal(shape.end() - 2, shape.end(), domain.end() - 2)) {
      return false;
    }
    return formula_.flatten(formula_.operands(load), row_major_strides(shape)).id ==
           formula_.flatten(formula_.coords(), row_major_strides(domain)).id;
  }

  /// The x of `select(!(x == x), 0, x)`.
  std::optional<Scalar> behind_nan_guard(Scalar term) {
    const Index choice = formula_.match(term, Op::Select);
    if (choice.empty() || formula_.number(choice[1]) != 0) return std::nullopt;
    const Index negated = formula_.match(choice[0], Op::Not);
    const Index compared = negated.empty() ? Index() : formula_.match(negated[0], Op::Equal);
    if (compared.empty() || compared[0].id != choice[2].id || compared[1].id != choice[2].id) return std::nullopt;
    return choice[2];
  }

  /// Looks for the product among the operands of `term`, and then adds the operation of `term` to what it found.
  Match scores(Scalar term, int depth) {
    term = formula_.open(term);
    const Op op = term.instr().op;
    if (op == Op::Load) return product(term);
    if (depth == 0 || op < Op::Select || !is_float(term.type()) || visits_left_-- <= 0) return std::nullopt;
    const Index args = formula_.operands(term);
    for (size_t place = 0; place < args.size(); ++place) {
      Match match = scores(args[place], depth - 1);
      if (!match) continue;
      if (std::ranges::count(args, args[place].id, &Scalar::id) > 1) return std::nullopt;
      if (match->stages.empty() && extend_linear_part(*match, op, args, place)) return match;
      AttentionWeights::Stage& stage =
          match->stages.emplace_back(op, std::vector<std::optional<Scalar>>(args.begin(), args.end()));
      stage.operands[place].reset();
      return match;
    }
    return std::nullopt;
  }

  /// Makes an operation part of the scale or the bias, if it can be. The scores so far are its operand `place`.
  bool extend_linear_part(AttentionWeights& match, Op op, const Index& args, size_t place) {
    if (args.size() != 2) return false;
    const Scalar other = args[1 - place];
    if (op == Op::Add || (op == Op::Sub && place == 0)) {
      const Scalar addend = formula_.open(other, Formula::Reach::Any) * (op == Op::Add ? 1 : -1);
      match.bias = match.bias ? *match.bias + addend : addend;
      return true;
    }
    const std::optional<double> number = formula_.number(other);
    if (!number || !std::isnormal(*number) || *number < 0 || !(op == Op::Mul || (op == Op::Div && place == 0)))
      return false;
    const double factor = op == Op::Mul ? *number : 1 / *number;
    // A larger factor could make infinities of two parts whose sum is finite.
    if (match.bias && factor > 1) return false;
    match.scale *= factor;
    if (match.bias) match.bias = *match.bias * factor;
    return true;
  }

  Match product(Scalar load) {
    const Node* node = formula_.source<MatMul>(load);
    if (node == nullptr || node->inputs.size() != 2 || !reads_private_value(load, 1) || !reads_same_matrices(load)) {
      return std::nullopt;
    }
    return AttentionWeights{*node};
  }

  Recogniser& recogniser_;
  const Graph& graph_;
  Formula& formula_;
  int visits_left_ = 64;  ///< It keeps the work per match constant.
};

/// Whether `term` is the position along an axis: the coordinate, or what a folded Range holds there.
bool is_position(const Graph& graph, Formula& formula, Scalar term, int64_t axis) {
  term = formula.open(term, Formula::Reach::Any);
  if (term.id == formula.coord(axis).id) return true;
  if (term.instr().op != Op::Load || term.type() != DType::I64) return false;
  const Value& table = graph[Formula::value_read_by(term)];
  if (!table.constant ||
      formula.flatten(formula.operands(term), row_major_strides(table.shape)).id != formula.coord(axis).id)
    return false;
  for (int64_t i = 0; i < formula.domain()[axis]; ++i) {
    if (table.constant->integer(i) != i) return false;
  }
  pin(*table.constant);
  return true;
}

}  // namespace

std::optional<Truncated> match_truncated(Recogniser& recogniser, Formula& formula, Scalar term, int64_t axis,
                                         double fill) {
  const Index choice = formula.match(term, Op::Select);
  if (choice.empty() || formula.number(choice[2]) != fill) return std::nullopt;
  const Scalar condition = formula.open(choice[0], Formula::Reach::Any);
  if (condition.instr().op != Op::Less) return std::nullopt;
  const Index sides = formula.operands(condition);
  const Scalar length = formula.open(sides[1], Formula::Reach::Any);
  if (formula.finish(length).contains(Op::Coord) || !is_position(recogniser.graph(), formula, sides[0], axis))
    return std::nullopt;
  return Truncated{choice[1], length};
}

std::optional<AttentionWeights> match_attention_weights(Recogniser& recogniser, Formula& formula, ValueId weights) {
  const Scalar element = formula.read(weights, formula.reshaped_coords(recogniser.graph()[weights].shape));
  return Matcher(recogniser, formula).weights(element);
}

}  // namespace smelt
