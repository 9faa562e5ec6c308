#include "compiler/passes/recognise/formula.h"

#include <cmath>

namespace smelt {

Scalar Formula::open(Scalar term, Reach reach) {
  while (true) {
    if (term.instr().op == Op::RoundF16 || term.instr().op == Op::RoundBF16) {
      term = operands(term)[0];
      continue;
    }
    const Node* map = source<Map>(term);
    if (map == nullptr || budget_ == 0 || (reach == Reach::Private && !recogniser_.is_private(map->output())))
      return term;
    --budget_;
    term = inline_map(*map, operands(term));
  }
}

Index Formula::operands(Scalar term) {
  Index result;
  for (const int arg : term.instr().args) result.push_back({this, arg});
  return result;
}

std::vector<Scalar> Formula::match(Scalar term, Op op) {
  term = open(term);
  return term.instr().op == op ? operands(term) : Index();
}

std::optional<double> Formula::number(Scalar term) {
  term = open(term, Reach::Any);
  const Instr& instr = term.instr();
  if (instr.op == Op::Load && is_float(instr.type)) {
    const Value& value = recogniser_.graph()[value_read_by(term)];
    if (value.trained && !value.trained->is_certain && value.size() == 1) return recogniser_.number_in(*value.constant);
  }
  return instr.op == Op::Constant && is_float(instr.type) ? std::optional(instr.real) : std::nullopt;
}

Formula::Scaled Formula::unscale(Scalar term) {
  Scaled scaled{term};
  while (true) {
    const Scalar opened = open(scaled.term);
    const Op op = opened.instr().op;
    if (op != Op::Mul && op != Op::Div) return scaled;
    Index args = operands(opened);
    if (op == Op::Mul && number(args[0])) std::swap(args[0], args[1]);
    const std::optional<double> constant = number(args[1]);
    if (!constant || !std::isnormal(*constant)) return scaled;
    scaled = {args[0], op == Op::Mul ? scaled.factor * *constant : scaled.factor / *constant};
  }
}

ValueId Formula::materialise(Scalar term) {
  if (term.instr().op != Op::Load) return add(term, term.type());
  const ValueId value = value_read_by(term);
  const Value& held = recogniser_.graph()[value];
  return held.shape == domain() && read(value).id == term.id ? value : add(term, held.type);
}

}  // namespace smelt
