#include "compiler/passes/recognise/norms.h"

#include <cmath>

#include "compiler/passes/recognise/formula.h"

namespace smelt {
namespace {

/// The mean of `term` over `axes`.
struct Mean {
  Scalar term;
  Dims axes;
};

class NormMatcher : public Formula {
 public:
  struct Match {
    Scalar input;
    Norm norm;
  };

  NormMatcher(Recogniser& recogniser, const Shape& shape) : Formula(recogniser, shape), graph_(recogniser.graph()) {}

  std::optional<Match> quotient(Scalar result) {
    const Index args = operands(result);
    if (result.instr().op == Op::Div) return normalised(args[0], power_base(args[1], 0.5));
    for (const int side : {0, 1}) {
      const Index ratio = match(args[side], Op::Div);
      const bool is_reciprocal = !ratio.empty() && number(ratio[0]) == 1;
      const auto radicand = is_reciprocal ? power_base(ratio[1], 0.5) : power_base(args[side], -0.5);
      if (auto found = normalised(args[1 - side], radicand)) return found;
    }
    return std::nullopt;
  }

 private:
  /// The x of a term that is `pow(x, exponent)`.
  std::optional<Scalar> power_base(Scalar term, double exponent) {
    term = open(term);
    const Op op = term.instr().op;
    const Index args = operands(term);
    if (op == Op::Sqrt && exponent == 0.5) return args[0];
    if (op == Op::Mul && exponent == 2 && same(args[0], args[1])) return args[0];
    if (op == Op::Pow && number(args[1]) == exponent) return args[0];
    return std::nullopt;
  }

  /// Matches a mean over a tensor of the domain's shape, broadcast back to the position in hand.
  std::optional<Mean> mean(Scalar term) {
    const Scaled scaled = unscale(term);
    const Scalar sum = open(scaled.term);
    const Node* node = source<Reduce>(sum);
    if (node == nullptr || node->as<Reduce>()->combiner != Combiner::Sum) return std::nullopt;
    const ValueId input = node->inputs[0];
    if (graph_[input].shape != domain() || read(node->output()).id != sum.id) return std::nullopt;
    const double count = static_cast<double>(graph_[input].size()) / graph_[node->output()].size();
    if (std::abs(scaled.factor * count - 1) > 1e-6) return std::nullopt;
    return Mean{read(input), node->as<Reduce>()->axes};
  }

  bool is_mean_of(std::optional<Scalar> term, Scalar x, const Dims& axes) {
    const std::optional<Mean> found = term ? mean(*term) : std::nullopt;
    return found && found->axes == axes && same(found->term, x);
  }

  /// The axes of a term that is `mean(x * x)`.
  std::optional<Dims> mean_square_axes(Scalar term, Scalar x) {
    const std::optional<Mean> found = mean(term);
    const std::optional<Scalar> base = found ? power_base(found->term, 2) : std::nullopt;
    return base && same(*base, x) ? std::optional(found->axes) : std::nullopt;
  }

  /// Matches `numerator / sqrt(radicand)`.
  std::optional<Match> normalised(Scalar numerator, std::optional<Scalar> radicand) {
    if (!radicand) return std::nullopt;
    Scalar variance = *radicand;
    double epsilon = 0;
    if (Index sum = match(variance, Op::Add); !sum.empty()) {
      if (number(sum[0])) std::swap(sum[0], sum[1]);
      variance = sum[0];
      epsilon = number(sum[1]).value_or(-1);
      if (!(epsilon >= 0)) return std::nullopt;
    }

    const Index difference = match(numerator, Op::Sub);
    const auto is_centred = [&](const Dims& axes) {
      return !difference.empty() && is_mean_of(difference[1], difference[0], axes);
    };
    if (const std::optional<Dims> axes = mean_square_axes(variance, numerator)) {
      const bool centred = is_centred(*axes);
      return Match{centred ? difference[0] : numerator, {*axes, epsilon, centred}};
    }
    const Index moments = match(variance, Op::Sub);
    if (moments.empty() || difference.empty()) return std::nullopt;
    const std::optional<Dims> axes = mean_square_axes(moments[0], difference[0]);
    if (!axes || !is_centred(*axes) || !is_mean_of(power_base(moments[1], 2), difference[0], *axes))
      return std::nullopt;
    return Match{difference[0], {*axes, epsilon}};
  }

  const Graph& graph_;
};

void replace_norm(Recogniser& recogniser, Node& node) {
  Graph& graph = recogniser.graph();
  const auto is_quotient = [](const Instr& instr) {
    return is_float(instr.type) && (instr.op == Op::Div || instr.op == Op::Mul);
  };
  if (!node.is<Map>() || !is_quotient(node.as<Map>()->expr.result()) || graph[node.output()].size() == 0) return;
  NormMatcher matcher(recogniser, graph[node.output()].shape);
  const Scalar result = matcher.inline_map(node, matcher.coords());
  const auto match = is_quotient(result.instr()) ? matcher.quotient(result) : std::nullopt;
  if (!match) return;

  const ValueId input = matcher.materialise(match->input);
  recogniser.inherit_origins(input, node);
  node = {match->norm, {input}, node.outputs, graph.current_origins};
}

}  // namespace

Graph recognise_norms(Graph graph) { return Recogniser::run(std::move(graph), replace_norm); }

}  // namespace smelt
