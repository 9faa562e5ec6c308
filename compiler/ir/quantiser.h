#pragma once

#include <optional>

#include "compiler/ir/node_kinds.h"

namespace smelt {

/// The instructions in `byte(round(real) + zero)`, where the byte is an integer, and so was `zero` before its Cast.
struct Quantiser {
  int real;
  std::optional<int> zero;
};

/// `instr_at(id)` gives the instructions of the expression that `instr` is in.
template <typename InstrAt>
std::optional<Quantiser> quantiser_of(const Instr& instr, InstrAt instr_at) {
  const auto is_code = [](const Instr& each) { return is_byte(each.type) && is_integer(each.type); };
  if (instr.op != Op::Cast || !is_code(instr)) return std::nullopt;
  const Instr& value = instr_at(instr.args[0]);
  if (value.type != DType::F32) return std::nullopt;
  if (value.op == Op::Round) return Quantiser{value.args[0]};
  if (value.op != Op::Add) return std::nullopt;
  const Instr& rounded = instr_at(value.args[0]);
  const Instr& zero = instr_at(value.args[1]);
  if (rounded.op != Op::Round || zero.op != Op::Cast || !is_code(instr_at(zero.args[0]))) return std::nullopt;
  return Quantiser{rounded.args[0], value.args[1]};
}

}  // namespace smelt
