#include "compiler/ir/expr_builder.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/scalar.h"
#include "compiler/support/error.h"

namespace smelt {
namespace {

/// Whether ranges say anything about a type. A U64 does not fit their ends.
bool has_range(DType type) { return !is_float(type) && !is_fp8(type) && type != DType::U64; }

Range range_of_type(DType type) {
  if (!has_range(type)) return {};
  return {type == DType::Bool ? 0 : saturate_to_integer(-HUGE_VAL, type), saturate_to_integer(HUGE_VAL, type)};
}

bool is_constant(Scalar value) { return value.instr().op == Op::Constant; }

bool is_constant(Scalar value, int number) {
  const Instr& instr = value.instr();
  return instr.op == Op::Constant && (is_float(instr.type) ? instr.real == number : instr.integer == number);
}

bool is_comparison(Op op) { return op == Op::Equal || op == Op::Less || op == Op::LessEqual; }

bool is_commutative(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max || op == Op::Equal || op == Op::And ||
         op == Op::Or || op == Op::Xor;
}

size_t arity(Op op) {
  if (op == Op::Select) return 3;
  return op >= Op::Add && op <= Op::ShiftRight && op != Op::Not ? 2 : 1;
}

bool accepts(Op op, DType type) {
  if (is_fp8(type)) return op == Op::Select;
  if (op == Op::RoundF16 || op == Op::RoundBF16) return type == DType::F32;
  if (op >= Op::Floor) return is_float(type);
  if (op >= Op::ShiftLeft) return is_unsigned(type);
  if (op >= Op::Not) return !is_float(type);
  return op == Op::Select || op >= Op::Min || type != DType::Bool;
}

Range range_of_result(Op op, DType type, const std::vector<Scalar>& args) {
  const Range a = args[args.size() == 3 ? 1 : 0].instr().range;
  const Range b = args.back().instr().range;
  if (!has_range(type)) return {};
  switch (op) {
    case Op::Select: return {std::min(a.min, b.min), std::max(a.max, b.max)};
    case Op::Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::Max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    default: return range_of_type(type);
  }
}

std::optional<double> fold_reals(Op op, double a, double b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Sqrt: return std::sqrt(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    default: return std::nullopt;
  }
}

std::optional<bool> compare_ranges(Op op, Range a, Range b) {
  if (op == Op::Less && (a.max < b.min || a.min >= b.max)) return a.max < b.min;
  if (op == Op::LessEqual && (a.max <= b.min || a.min > b.max)) return a.max <= b.min;
  if (op == Op::Equal && (a.max < b.min || a.min > b.max)) return false;
  if (op == Op::Equal && a.min == a.max && b.min == b.max) return true;
  return std::nullopt;
}

template <typename T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

Scalar ExprBuilder::intern(Instr instr) {
  if (instr.op != Op::Constant && instr.op != Op::CheckIndex && has_range(instr.type) &&
      instr.range.min == instr.range.max) {
    return integer(instr.range.min, instr.type);
  }
  std::string key{static_cast<char>(instr.op), static_cast<char>(instr.type)};
  append_bytes(key, instr.integer);
  append_bytes(key, instr.real);
  for (const int arg : instr.args) append_bytes(key, arg);
  for (const int64_t factor : instr.factors) append_bytes(key, factor);
  const auto [entry, is_new] = known_.try_emplace(std::move(key), code_.size());
  if (is_new) code_.push_back(std::move(instr));
  return {this, entry->second};
}

Scalar ExprBuilder::coord(int64_t axis) {
  return intern({.op = Op::Coord, .integer = axis, .range = {0, std::max<int64_t>(domain_.at(axis) - 1, 0)}});
}

Index ExprBuilder::coords() {
  Index index;
  for (size_t axis = 0; axis < domain_.size(); ++axis) index.push_back(coord(axis));
  return index;
}

Scalar ExprBuilder::integer(int64_t value, DType type) {
  if (is_float(type)) return real(static_cast<double>(value), type);
  value = wrap_integer(value, type);
  return intern({.type = type, .integer = value, .range = has_range(type) ? Range{value, value} : Range{}});
}

Scalar ExprBuilder::real(double value, DType type) {
  if (!is_float(type)) return integer(saturate_to_integer(value, type), type);
  return intern({.type = compute_type(type), .real = type == DType::F64 ? value : static_cast<float>(value)});
}

Scalar ExprBuilder::load(int64_t input, DType stored, const Shape& shape, Index index) {
  SMELT_CHECK(index.size() == shape.size());
  if (element_count(shape) == 0) return integer(0, stored);
  Instr instr{.op = Op::Load, .type = compute_type(stored), .integer = input, .range = range_of_type(stored)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    SMELT_CHECK(index[axis].type() == DType::I64);
    instr.args.push_back(clamp(index[axis], 0, shape[axis] - 1).id);
  }
  return intern(std::move(instr));
}

std::optional<Scalar> ExprBuilder::fold(Op op, const std::vector<Scalar>& args) {
  const Scalar a = args.front();
  const Scalar b = args.back();
  const DType type = b.type();
  if (op == Op::Select) {
    if (is_constant(a)) return args[is_constant(a, 1) ? 1 : 2];
    return args[1].id == b.id ? std::optional(b) : std::nullopt;
  }
  if (is_float(type) && is_constant(a) && is_constant(b)) {
    if (const auto value = fold_reals(op, a.instr().real, b.instr().real)) return real(*value, type);
  }
  if ((op == Op::Mul || op == Op::Div || op == Op::Pow) && is_constant(b, 1)) return a;
  if ((op == Op::Add || op == Op::Sub) && is_constant(b, 0)) return a;
  if (op == Op::Pow && is_constant(b, 2)) return a * a;
  if (op == Op::Pow && is_constant(b, 3)) return a * a * a;
  if (type == DType::Bool && is_constant(b)) {
    if (op == Op::Not) return integer(is_constant(b, 0) ? 1 : 0, type);
    if (op == Op::And) return is_constant(b, 1) ? a : b;
    if (op == Op::Or) return is_constant(b, 1) ? b : a;
  }
  if (has_range(type)) {
    if (is_comparison(op) && a.id == b.id) return integer(op == Op::Less ? 0 : 1, DType::Bool);
    const Range left = a.instr().range;
    const Range right = b.instr().range;
    if (const auto known = compare_ranges(op, left, right)) return integer(*known ? 1 : 0, DType::Bool);
    if ((op == Op::Min || op == Op::Max) && left.max <= right.min) return op == Op::Min ? a : b;
    if ((op == Op::Min || op == Op::Max) && right.max <= left.min) return op == Op::Min ? b : a;
  }
  return type == DType::I64 ? fold_index(op, args) : std::nullopt;
}

Scalar ExprBuilder::apply(Op op, std::vector<Scalar> args) {
  SMELT_CHECK(op >= Op::RoundF16 && args.size() == arity(op));
  const DType operand_type = args.back().type();
  SMELT_CHECK(op != Op::Select || args[0].type() == DType::Bool);
  if (const DType other = args[op == Op::Select ? 1 : 0].type(); other != operand_type) {
    throw InputError("{} mixes the types {} and {}", name_of(op), name_of(other), name_of(operand_type));
  }
  if (!accepts(op, operand_type)) throw InputError("{} is not defined for {}", name_of(op), name_of(operand_type));
  if (is_commutative(op) && is_constant(args[0])) std::swap(args[0], args[1]);
  if (const std::optional<Scalar> simpler = fold(op, args)) return *simpler;

  Instr instr{.op = op, .type = is_comparison(op) ? DType::Bool : operand_type};
  for (const Scalar arg : args) instr.args.push_back(arg.id);
  instr.range = range_of_result(op, instr.type, args);
  return intern(std::move(instr));
}

Scalar ExprBuilder::cast(Scalar value, DType type) {
  if (is_half(type)) return apply(type == DType::F16 ? Op::RoundF16 : Op::RoundBF16, {cast(value, DType::F32)});
  const Instr source = value.instr();
  if (source.type == type) return value;
  if ((is_fp8(type) || is_fp8(source.type)) && type != DType::F32 && source.type != DType::F32)
    return cast(cast(value, DType::F32), type);
  if (source.op == Op::Constant && is_fp8(source.type)) return real(fp8_to_float(source.integer, source.type));
  if (source.op == Op::Constant && source.type != DType::U64) {
    return is_float(source.type) ? real(source.real, type) : integer(source.integer, type);
  }
  Range range = range_of_type(type);
  if (has_range(type) && has_range(source.type) && source.range.within(range.min, range.max)) range = source.range;
  return intern({.op = Op::Cast, .type = type, .args = {value.id}, .range = range});
}

Scalar ExprBuilder::check_index(Scalar value, int64_t extent) {
  value = cast(value, DType::I64);
  if (value.instr().range.within(0, extent - 1)) return value;
  return intern(
      {.op = Op::CheckIndex, .args = {value.id}, .integer = extent, .range = {0, std::max<int64_t>(extent - 1, 0)}});
}

std::vector<Scalar> ExprBuilder::splice(const Expr& expr, const Index& position, const Reader& read) {
  std::vector<Scalar> values;
  const auto rebuild = [&](const Instr& instr, const std::vector<Scalar>& args) {
    switch (instr.op) {
      case Op::Constant:
        return is_float(instr.type) ? real(instr.real, instr.type) : integer(instr.integer, instr.type);
      case Op::Coord: return position.at(instr.integer);
      case Op::Load: return read(instr.integer, args);
      case Op::Affine: return flatten(args, instr.factors) + instr.integer;
      case Op::Quotient: return quotient(args[0], instr.integer);
      case Op::Remainder: return remainder(args[0], instr.integer);
      case Op::CheckIndex: return check_index(args[0], instr.integer);
      case Op::Cast: return cast(args[0], instr.type);
      default: return apply(instr.op, args);
    }
  };
  for (const Instr& instr : expr.code) {
    std::vector<Scalar> args;
    for (const int arg : instr.args) args.push_back(values[arg]);
    values.push_back(rebuild(instr, args));
  }
  return values;
}

Expr ExprBuilder::finish(Scalar result) const {
  std::vector<bool> needed(result.id + 1);
  needed.back() = true;
  for (int id = result.id; id >= 0; --id) {
    if (!needed[id]) continue;
    for (const int arg : code_[id].args) needed[arg] = true;
  }
  Expr expr;
  std::vector<int> renumbered(needed.size());
  for (int id = 0; id <= result.id; ++id) {
    if (!needed[id]) continue;
    renumbered[id] = static_cast<int>(expr.code.size());
    for (int& arg : expr.code.emplace_back(code_[id]).args) arg = renumbered[arg];
  }
  return expr;
}

}  // namespace smelt
