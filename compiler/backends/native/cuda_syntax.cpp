#include "compiler/backends/native/cuda_syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/support/text.h"

namespace smelt::native {
namespace {

bool is_narrow(const Instr& instr) { return instr.type == DType::I64 && instr.range.within(-INT32_MAX, INT32_MAX); }

std::string integer_literal(const Instr& instr) {
  if (instr.type == DType::Bool) return instr.integer != 0 ? "true" : "false";
  if (is_narrow(instr)) return fmt::format(fmt::runtime(instr.integer < 0 ? "({})" : "{}"), instr.integer);
  return fmt::format("{}({:#x}ULL)", name_of(instr.type), static_cast<uint64_t>(instr.integer));
}

std::string spell_affine(const ExprBuilder& builder, const Instr& instr, const std::vector<std::string>& args) {
  double largest_partial_sum = std::abs(static_cast<double>(instr.integer));
  for (size_t i = 0; i < args.size(); ++i) {
    const Range range = builder.instr(instr.args[i]).range;
    largest_partial_sum += std::abs(static_cast<double>(instr.factors[i])) *
                           std::max(std::abs(static_cast<double>(range.min)), std::abs(static_cast<double>(range.max)));
  }
  const bool wide = largest_partial_sum > INT32_MAX;
  std::string text;
  for (size_t i = 0; i < args.size(); ++i) {
    const int64_t factor = instr.factors[i];
    if (i > 0 || factor < 0) text += factor < 0 ? " - " : " + ";
    if (wide || std::abs(factor) != 1) text += fmt::format("{}{} * ", std::abs(factor), wide ? "LL" : "");
    text += args[i];
  }
  if (instr.integer != 0) text += fmt::format(" {} {}", instr.integer < 0 ? '-' : '+', std::abs(instr.integer));
  return text;
}

std::string spell_division(const Instr& instr, const Instr& dividend, const std::string& arg) {
  const bool narrow = is_narrow(dividend) && instr.integer <= INT32_MAX;
  if (dividend.range.min < 0) {
    return fmt::format("smelt::{}<{}>({}, {})", name_of(instr.op), narrow ? "i32" : "i64", arg, instr.integer);
  }
  return fmt::format("{}({}) {} {}", narrow ? "u32" : "u64", arg, instr.op == Op::Quotient ? '/' : '%', instr.integer);
}

const char* infix_of(Op op, DType type) {
  switch (op) {
    case Op::Add: return is_float(type) ? "+" : nullptr;
    case Op::Sub: return is_float(type) ? "-" : nullptr;
    case Op::Mul: return is_float(type) ? "*" : nullptr;
    case Op::Div: return is_float(type) ? "/" : nullptr;
    case Op::Equal: return "==";
    case Op::Less: return "<";
    case Op::LessEqual: return "<=";
    case Op::And: return "&";
    case Op::Or: return "|";
    case Op::Xor: return "^";
    default: return nullptr;
  }
}

std::string float_function(Op op, DType type) {
  if (op == Op::Min || op == Op::Max) return op == Op::Min ? "minimum" : "maximum";
  if (op == Op::Sigmoid || op == Op::RoundF16 || op == Op::RoundBF16) return std::string(name_of(op));
  const std::string_view name = op == Op::Abs     ? "fabs"
                                : op == Op::Rem   ? "fmod"
                                : op == Op::Round ? "rint"
                                                  : name_of(op);
  return type == DType::F32 ? fmt::format("{}f", name) : fmt::format("::{}", name);
}

}  // namespace

std::string storage_name(DType type) { return type == DType::Bool ? "flag" : std::string(name_of(type)); }
std::string compute_name(DType type) { return std::string(name_of(compute_type(type))); }
std::string variable_type(const Instr& instr) { return is_narrow(instr) ? "int" : compute_name(instr.type); }

std::string accumulator_name(Combiner combiner, DType type) {
  static constexpr const char* kNames[] = {"Sum", "Product", "Max", "Min", "ArgMax", "ArgMin"};
  return fmt::format("{}<{}>", kNames[static_cast<size_t>(combiner)], compute_name(type));
}

std::string literal(double value, DType type) {
  const bool single = compute_type(type) == DType::F32;
  if (single) value = static_cast<float>(value);
  std::string text;
  if (std::isfinite(value)) {
    text = single ? fmt::format("{:#}f", static_cast<float>(std::abs(value))) : fmt::format("{:#}", std::abs(value));
  } else {
    text = fmt::format("{}({}())", compute_name(type), std::isnan(value) ? "not_a_number" : "infinity");
  }
  return std::signbit(value) ? "(-" + text + ")" : text;
}

std::string spell(const ExprBuilder& builder, const Instr& instr, std::vector<std::string> args) {
  if (instr.op == Op::Constant) return is_float(instr.type) ? literal(instr.real, instr.type) : integer_literal(instr);
  const Instr& last = builder.instr(instr.args.back());
  switch (instr.op) {
    case Op::Affine: return spell_affine(builder, instr, args);
    case Op::Quotient:
    case Op::Remainder: return spell_division(instr, last, args[0]);
    case Op::CheckIndex: return fmt::format("check_index({}, {}, fault)", args[0], instr.integer);
    case Op::Select: return fmt::format("{} ? {} : {}", args[0], args[1], args[2]);
    case Op::Not: return (instr.type == DType::Bool ? "!" : "~") + args[0];
    case Op::Cast:
      if (instr.type == DType::Bool) return args[0] + " != 0";
      if (is_fp8(last.type)) return fmt::format("decode({})", args[0]);
      if (size_of(last.type) == 1 && is_integer(last.type) && instr.type == DType::F32)
        return fmt::format("code_as_float({})", args[0]);
      if (is_fp8(instr.type)) return fmt::format("encode<{}>({})", name_of(instr.type), args[0]);
      return fmt::format("{}<{}>({})", is_float(last.type) && !is_float(instr.type) ? "saturate" : "static_cast",
                         compute_name(instr.type), args[0]);
    default: break;
  }
  if (const char* infix = infix_of(instr.op, last.type)) return fmt::format("{} {} {}", args[0], infix, args[1]);
  if (is_float(last.type)) {
    return instr.op == Op::Neg ? "-" + args[0]
                               : fmt::format("{}({})", float_function(instr.op, last.type), join(args, ", "));
  }
  const bool narrow =
      is_narrow(instr) && std::ranges::all_of(instr.args, [&](int arg) { return is_narrow(builder.instr(arg)); });
  const bool is_bound = instr.op == Op::Min || instr.op == Op::Max;
  return fmt::format("smelt::{}<{}>({})", is_bound ? float_function(instr.op, last.type) : name_of(instr.op),
                     narrow ? "int" : compute_name(last.type), join(args, ", "));
}

std::string indent(const std::string& source) {
  std::string result;
  int64_t depth = 0;
  for (std::string line : split(source, '\n')) {
    line.erase(0, line.find_first_not_of(' '));
    line.erase(line.find_last_not_of(' ') + 1);
    if (line.empty()) continue;
    const int64_t level = line[0] == '#' ? 0 : depth - (line[0] == '}' ? 1 : 0);
    result += std::string(2 * level, ' ') + line + "\n";
    depth += std::ranges::count(line, '{') - std::ranges::count(line, '}');
  }
  return result;
}

}  // namespace smelt::native
