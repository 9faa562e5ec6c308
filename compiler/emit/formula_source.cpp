#include "compiler/emit/formula_source.h"

#include <fmt/format.h>

#include <cmath>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

std::string cpp_type(DType type) {
  if (type == DType::Bool) return "bool";
  if (is_float(type)) return type == DType::F64 ? "double" : "float";
  return fmt::format("{}int{}_t", is_unsigned(type) ? "u" : "", bits_of(type));
}

std::string integer_source(int64_t value) { return value == INT64_MIN ? "INT64_MIN" : std::to_string(value); }

std::string constant_source(const Instr& instr) {
  if (!is_float(instr.type)) return integer_source(instr.integer);
  if (std::isnan(instr.real)) return "NAN";
  if (std::isinf(instr.real)) return instr.real > 0 ? "HUGE_VAL" : "-HUGE_VAL";
  return fmt::format("{:#.17g}", instr.real);
}

std::string value_source(const Instr& instr) {
  std::vector<std::string> args;
  for (const int arg : instr.args) args.push_back(fmt::format("v{}", arg));
  const auto infix = [&](const char* symbol) { return join(args, fmt::format(" {} ", symbol)); };
  switch (instr.op) {
    case Op::Constant: return constant_source(instr);
    case Op::Coord: return fmt::format("lengths[{}]", instr.integer);
    case Op::Affine:
      for (size_t at = 0; at < args.size(); ++at) {
        if (instr.factors[at] != 1) args[at] = integer_source(instr.factors[at]) + " * " + args[at];
      }
      if (instr.integer != 0 || args.empty()) args.push_back(integer_source(instr.integer));
      return infix("+");
    case Op::Quotient: return fmt::format("arithmetic::quotient({}, {})", args[0], instr.integer);
    case Op::Remainder: return fmt::format("arithmetic::remainder({}, {})", args[0], instr.integer);
    case Op::Cast: return fmt::format("arithmetic::cast<{}>({})", cpp_type(instr.type), args[0]);
    case Op::Select: return fmt::format("{} ? {} : {}", args[0], args[1], args[2]);
    case Op::Neg:
    case Op::Abs:
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div:
    case Op::Rem:
    case Op::Min:
    case Op::Max:
    case Op::Round: return fmt::format("arithmetic::{}({})", name_of(instr.op), join(args, ", "));
    case Op::Equal: return infix("==");
    case Op::Less: return infix("<");
    case Op::LessEqual: return infix("<=");
    case Op::Not: return (instr.type == DType::Bool ? "!" : "~") + args[0];
    case Op::And: return infix("&");
    case Op::Or: return infix("|");
    case Op::Xor: return infix("^");
    case Op::Floor:
    case Op::Ceil:
    case Op::Sqrt: return fmt::format("std::{}({})", name_of(instr.op), args[0]);
    default: throw InternalError("a length is computed with {}, which the runtime lacks", name_of(instr.op));
  }
}

}  // namespace

std::string formula_source(const Lengths::Formula& formula) {
  if (formula.result().op == Op::Constant) return fmt::format("  return {};\n", constant_source(formula.result()));
  std::string body;
  for (size_t id = 0; id < formula.code.size(); ++id) {
    const Instr& instr = formula.code[id];
    body += fmt::format("  const {} v{} = {};\n", cpp_type(instr.type), id, value_source(instr));
  }
  return body + fmt::format("  return v{};\n", formula.code.size() - 1);
}

}  // namespace smelt
