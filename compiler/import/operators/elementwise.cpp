#include <cmath>

#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"
#include "compiler/import/quantised.h"

namespace smelt::importer {
namespace {

using Elements = std::vector<Scalar>;

/// The two operands. Before opset 7, the second one is aligned by attributes rather than as in NumPy.
std::vector<ValueId> binary_operands(NodeContext& node) {
  std::vector<ValueId> operands = node.inputs();
  if (node.flag("broadcast") && node.has("axis")) {
    const int64_t trailing = node.rank(0) - node.axis("axis", {}, node.rank(0)) - node.rank(1);
    require(trailing >= 0, "the second operand does not fit the first at that axis");
    operands[1] = reshaped(node.graph, operands[1], joined({node.shape(1), Dims(trailing, 1)}));
  }
  return operands;
}

template <Op Operation>
ValueId import_unary(NodeContext& node) {
  return elementwise(node.graph, node.inputs(), [](const Elements& x) { return unary(Operation, x[0]); });
}

template <Op Operation>
ValueId import_binary(NodeContext& node) {
  return elementwise(node.graph, binary_operands(node),
                     [](const Elements& x) { return binary(Operation, x[0], x[1]); });
}

template <Op Operation, bool Swap = false>
ValueId import_comparison(NodeContext& node) {
  const auto compare = [](const Elements& x) { return binary(Operation, x[Swap ? 1 : 0], x[Swap ? 0 : 1]); };
  return elementwise(node.graph, binary_operands(node), compare, DType::Bool);
}

/// Combines any number of inputs, a few per node so that no expression grows large.
ValueId combine_inputs(NodeContext& node, Op op, int64_t divisor) {
  constexpr int64_t kMostPerNode = 8;
  const auto combine = [op](const Elements& x) {
    Scalar result = x[0];
    for (size_t i = 1; i < x.size(); ++i) result = binary(op, result, x[i]);
    return result;
  };
  std::vector<ValueId> operands = node.inputs();
  int64_t done = 0;
  for (; std::ssize(operands) - done > kMostPerNode; done += kMostPerNode - 1) {
    operands[done + kMostPerNode - 1] =
        elementwise(node.graph, part(operands, done, done + kMostPerNode), combine, compute_type(node.type(0)));
  }
  return elementwise(
      node.graph, tail(operands, done), [&](const Elements& x) { return combine(x) / divisor; }, node.type(0));
}

template <Op Operation>
ValueId import_variadic(NodeContext& node) {
  return combine_inputs(node, Operation, 1);
}

ValueId import_mean(NodeContext& node) { return combine_inputs(node, Op::Add, node.input_count()); }

ValueId import_bit_shift(NodeContext& node) {
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? import_binary<Op::ShiftLeft>(node) : import_binary<Op::ShiftRight>(node);
}

/// It has the attribute `to`, or else a second input.
ValueId import_cast(NodeContext& node) {
  node.ignore({"saturate", "round_mode"});  // They concern the 8-bit floats only.
  const auto [type, has_four_bits] = result_type(node, "to", 1);
  require(node.has_input(1) || node.integer("to") != 0, "it must say the type to cast to");
  if (type == node.type(0) && !has_four_bits) return node.input(0);
  MapBuilder map(node.graph, node.shape(0));
  Scalar x = map.read(node.input(0));
  if (has_four_bits) {
    const int sign = type == DType::I8 ? 8 : 0;
    x = binary(Op::Xor, binary(Op::And, cast(x, DType::I32), 15), sign) - sign;
  }
  return as_result(node, map.add(is_fp8(type) ? to_fp8(node, x, type) : cast(x, type), type), has_four_bits);
}

ValueId import_erf(NodeContext& node) {
  return elementwise(node.graph, node.inputs(), [](const Elements& x) {
    return unary(Op::Erf, is_float(x[0].type()) ? x[0] : cast(x[0], DType::F64));
  });
}

ValueId import_is_inf(NodeContext& node) {
  const auto test = [&](const Elements& x) {
    Scalar found = x[0].builder->integer(0, DType::Bool);
    if (node.flag("detect_positive", true)) found = found || equal(x[0], HUGE_VAL);
    if (node.flag("detect_negative", true)) found = found || equal(x[0], -HUGE_VAL);
    return found;
  };
  return elementwise(node.graph, node.inputs(), test, DType::Bool);
}

ValueId import_is_nan(NodeContext& node) {
  return elementwise(node.graph, node.inputs(), [](const Elements& x) { return !equal(x[0], x[0]); }, DType::Bool);
}

ValueId import_mod(NodeContext& node) {
  const bool follows_dividend = node.flag("fmod");
  return elementwise(node.graph, node.inputs(), [&](const Elements& x) {
    const Scalar rest = binary(Op::Rem, x[0], x[1]);
    if (follows_dividend || is_unsigned(rest.type())) return rest;
    const Scalar negative = rest < 0;
    const Scalar signs_differ = binary(Op::Xor, negative, x[1] < 0);
    const Scalar adjusts = !equal(rest, 0) && signs_differ;
    return select(adjusts, rest + x[1], rest);
  });
}

ValueId import_pow(NodeContext& node) {
  const DType base = compute_type(node.type(0));
  const DType exponent = compute_type(node.type(1));
  const DType common = is_float(base) || base == exponent ? base : is_float(exponent) ? DType::F64 : DType::I64;
  return elementwise(node.graph, binary_operands(node), [&](const Elements& x) {
    const Scalar widened = cast(x[0], common);
    return binary(Op::Pow, widened, cast(x[1], common));
  });
}

ValueId import_reciprocal(NodeContext& node) {
  return elementwise(node.graph, node.inputs(), [](const Elements& x) { return 1 / x[0]; });
}

ValueId import_sign(NodeContext& node) {
  return elementwise(node.graph, node.inputs(), [](const Elements& x) {
    const Scalar one = scalar_like(x[0], 1);
    const Scalar rest = is_unsigned(one.type()) ? x[0] : select(x[0] < 0, -one, x[0]);
    return select(x[0] > 0, one, rest);
  });
}

ValueId import_where(NodeContext& node) {
  return elementwise(
      node.graph, node.inputs(), [](const Elements& x) { return select(x[0], x[1], x[2]); }, node.type(1));
}

constexpr Operator kOperators[] = {
    {"Abs", import_unary<Op::Abs>},
    {"Acos", import_unary<Op::Acos>},
    {"Acosh", import_unary<Op::Acosh>},
    {"Add", import_binary<Op::Add>},
    {"And", import_binary<Op::And>},
    {"Asin", import_unary<Op::Asin>},
    {"Asinh", import_unary<Op::Asinh>},
    {"Atan", import_unary<Op::Atan>},
    {"Atanh", import_unary<Op::Atanh>},
    {"BitShift", import_bit_shift},
    {"BitwiseAnd", import_binary<Op::And>},
    {"BitwiseNot", import_unary<Op::Not>},
    {"BitwiseOr", import_binary<Op::Or>},
    {"BitwiseXor", import_binary<Op::Xor>},
    {"Cast", import_cast, "A float beyond an integer type's range saturates, and NaN gives 0."},
    {"CastLike", import_cast},
    {"Ceil", import_unary<Op::Ceil>},
    {"Cos", import_unary<Op::Cos>},
    {"Cosh", import_unary<Op::Cosh>},
    {"Div", import_binary<Op::Div>, "An integer divided by 0 gives 0."},
    {"Equal", import_comparison<Op::Equal>},
    {"Erf", import_erf},
    {"Exp", import_unary<Op::Exp>},
    {"Floor", import_unary<Op::Floor>},
    {"Greater", import_comparison<Op::Less, true>},
    {"GreaterOrEqual", import_comparison<Op::LessEqual, true>},
    {"IsInf", import_is_inf},
    {"IsNaN", import_is_nan},
    {"Less", import_comparison<Op::Less>},
    {"LessOrEqual", import_comparison<Op::LessEqual>},
    {"Log", import_unary<Op::Log>},
    {"Max", import_variadic<Op::Max>},
    {"Mean", import_mean},
    {"Min", import_variadic<Op::Min>},
    {"Mod", import_mod, "An integer modulo 0 gives 0."},
    {"Mul", import_binary<Op::Mul>},
    {"Neg", import_unary<Op::Neg>},
    {"Not", import_unary<Op::Not>},
    {"Or", import_binary<Op::Or>},
    {"Pow", import_pow},
    {"Reciprocal", import_reciprocal},
    {"Round", import_unary<Op::Round>},
    {"Sign", import_sign},
    {"Sin", import_unary<Op::Sin>},
    {"Sinh", import_unary<Op::Sinh>},
    {"Sqrt", import_unary<Op::Sqrt>},
    {"Sub", import_binary<Op::Sub>},
    {"Sum", import_variadic<Op::Add>},
    {"Tan", import_unary<Op::Tan>},
    {"Where", import_where},
    {"Xor", import_binary<Op::Xor>},
};

}  // namespace

Family elementwise_operators() { return {"Elementwise", kOperators}; }

}  // namespace smelt::importer
