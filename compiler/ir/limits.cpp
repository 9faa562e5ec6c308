#include "compiler/ir/limits.h"

#include <algorithm>

namespace smelt {

Scalar length_in(ExprBuilder& builder, const Expr& formula, const std::function<Scalar(int64_t)>& read) {
  Index position;
  for (const Instr& instr : formula.code) {
    if (instr.op != Op::Coord) continue;
    position.resize(std::max<size_t>(position.size(), instr.integer + 1));
    position[instr.integer] = clamp(cast(read(instr.integer), DType::I64), 0, instr.range.max);
  }
  return builder.splice(formula, position, {}).back();
}

Expr within_limits(const Value& value, int64_t dimension_count) {
  ExprBuilder builder(value.shape);
  const auto read = [&](int64_t at) { return builder.load(0, DType::I32, {dimension_count}, {builder.integer(at)}); };
  Scalar within = builder.integer(1, DType::Bool);
  for (const Limit& limit : value.limits)
    within =
        within && builder.remainder(builder.coord(limit.axis), limit.period) < length_in(builder, limit.length, read);
  return builder.finish(within);
}

}  // namespace smelt
