#include "compiler/import/bounded/value_ranges.h"

#include <algorithm>

#include "compiler/ir/access.h"

namespace smelt::importer {
namespace {

constexpr int kDeepest = 400;
constexpr int64_t kLargestFolded = 8;
/// The relative error of a float that is stored in the narrowest type, with room for the arithmetic before.
constexpr double kRounding = 1.0 / 200;

Interval hull(std::initializer_list<double> numbers) {
  if (std::ranges::any_of(numbers, [](double each) { return std::isnan(each); })) return {};
  return {std::min(numbers), std::max(numbers)};
}

Interval either(Interval a, Interval b) { return hull({a.low, a.high, b.low, b.high}); }
Interval sum(Interval a, Interval b) { return hull({a.low + b.low, a.high + b.high}); }
Interval negative(Interval a) { return {-a.high, -a.low}; }
Interval product(Interval a, Interval b) {
  return hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
}
Interval whole_part(Interval a) { return {std::trunc(a.low), std::trunc(a.high)}; }

Interval of_type(DType type) {
  if (is_float(type) || type == DType::U64) return {is_float(type) ? -HUGE_VAL : 0, HUGE_VAL};
  return {type == DType::Bool ? 0 : static_cast<double>(saturate_to_integer(-HUGE_VAL, type)),
          static_cast<double>(saturate_to_integer(HUGE_VAL, type))};
}

/// An integer that leaves its type wraps.
Interval as_held(Interval interval, DType type) {
  const Interval all = of_type(type);
  return interval.low >= all.low && interval.high <= all.high ? interval : all;
}

Interval after_cast(Interval a, DType from, DType to) {
  if (to == DType::Bool) return {0, 1};
  if (is_float(to) || !is_float(from)) return a;
  // It saturates, and NaN gives 0.
  const Interval all = of_type(to);
  return either(whole_part({std::clamp(a.low, all.low, all.high), std::clamp(a.high, all.low, all.high)}), {0, 0});
}

Interval of_instruction(const Expr& expr, const Instr& instr, const std::vector<Interval>& earlier) {
  const Interval a = earlier[instr.args[instr.op == Op::Select ? 1 : 0]];
  const Interval b = earlier[instr.args.back()];
  switch (instr.op) {
    case Op::Affine: {
      Interval total = hull({static_cast<double>(instr.integer)});
      for (size_t term = 0; term < instr.args.size(); ++term)
        total = sum(total, product(earlier[instr.args[term]], hull({static_cast<double>(instr.factors[term])})));
      return total;
    }
    case Op::Quotient:
      return {std::floor(a.low / static_cast<double>(instr.integer)),
              std::floor(a.high / static_cast<double>(instr.integer))};
    case Op::Cast: return after_cast(a, expr[instr.args[0]].type, instr.type);
    case Op::RoundBF16: return a;
    case Op::RoundF16: return std::max(-a.low, a.high) < 6e4 ? a : Interval();
    case Op::Select: return either(a, b);
    case Op::Neg: return negative(a);
    case Op::Abs: return {0, std::max(-a.low, a.high)};
    case Op::Add: return sum(a, b);
    case Op::Sub: return sum(a, negative(b));
    case Op::Mul: return product(a, b);
    case Op::Div: {
      if (b.low <= 0 && b.high >= 0) return is_float(instr.type) ? Interval() : either(a, negative(a));
      const Interval exact = hull({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
      return is_float(instr.type) ? exact : whole_part(exact);
    }
    case Op::Rem: return {a.low < 0 ? std::min(b.low, -b.high) : 0, std::max(-b.low, b.high)};
    case Op::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
      return {std::floor(a.low * (1 + std::copysign(kRounding, -a.low))),
              std::ceil(a.high * (1 + std::copysign(kRounding, a.high)))};
    case Op::Sqrt: return {0, std::sqrt(std::max(a.high, 0.0))};
    case Op::Sigmoid: return {0, 1};
    case Op::Sin:
    case Op::Cos:
    case Op::Tanh:
    case Op::Erf: return {-1, 1};
    default: return {};
  }
}

Interval of_map(const Expr& expr, const std::vector<Interval>& inputs) {
  std::vector<Interval> intervals;
  for (const Instr& instr : expr.code) {
    Interval interval = instr.op == Op::Load                               ? inputs[instr.integer]
                        : instr.op == Op::Constant && is_float(instr.type) ? hull({instr.real})
                        : instr.args.empty()                               ? Interval()
                                                                           : of_instruction(expr, instr, intervals);
    interval = as_held(interval, instr.type);
    if (!is_float(instr.type) && instr.type != DType::U64) {
      interval = {std::max(interval.low, static_cast<double>(instr.range.min)),
                  std::min(interval.high, static_cast<double>(instr.range.max))};
    }
    intervals.push_back(interval);
  }
  return intervals.back();
}

Interval of_constant(const Tensor& tensor) {
  Interval interval = hull({tensor.size() > 0 ? tensor.real(0) : 0});
  for (int64_t i = 1; i < tensor.size(); ++i) interval = either(interval, hull({tensor.real(i)}));
  return interval;
}

Interval combined(Combiner combiner, Interval term, int64_t count) {
  if (gives_position(combiner)) return {0, static_cast<double>(count - 1)};
  if (combiner == Combiner::Product || count == 0) return {};
  return combiner == Combiner::Sum ? product(term, {0, static_cast<double>(count)}) : term;
}

}  // namespace

Interval ValueRanges::of_result(const Node& node, ValueId value, int depth) {
  const auto input = [&](size_t at) { return of(node.inputs[at], depth + 1); };
  if (const Map* map = node.as<Map>()) {
    std::vector<Interval> inputs;
    for (size_t at = 0; at < node.inputs.size(); ++at) inputs.push_back(input(at));
    return of_map(map->expr, inputs);
  }
  const Shape& shape = graph_[node.inputs[0]].shape;
  if (const Reduce* op = node.as<Reduce>())
    return combined(op->combiner, input(0), element_count(permute(shape, op->axes)));
  if (const Scan* op = node.as<Scan>()) return combined(op->combiner, input(0), shape[op->axis]);
  if (const TopK* op = node.as<TopK>())
    return value == node.output() ? input(0) : combined(Combiner::ArgMax, {}, shape[op->axis]);
  if (const Softmax* op = node.as<Softmax>(); op != nullptr && !op->log) return {0, 1};
  if (!node.is<Concat>()) return {};
  Interval all = input(0);
  for (size_t at = 1; at < node.inputs.size(); ++at) all = either(all, input(at));
  return all;
}

Interval ValueRanges::of(ValueId id, int depth) {
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  const Value& value = graph_[id];
  Interval interval;
  if (value.constant) {
    if (!value.trained) interval = of_constant(*value.constant);
  } else if (const Node* node = constants_.producer(id); node != nullptr && depth < kDeepest) {
    interval = of_result(*node, id, depth);
    // An interval for all elements of a shape says little about the one that is taken from it.
    if (value.size() <= kLargestFolded && std::isfinite(interval.high - interval.low) && constants_.is_known(id))
      return known_[id] = of_constant(constants_.require(id, "size"));
    // A value that is only moved is rounded at most once more, which the next arithmetic allows for.
    const bool rounds = is_float(value.type) && !node->is<Concat>() && !is_movement(*node);
    if (rounds)
      interval = {interval.low - std::abs(interval.low) * kRounding,
                  interval.high + std::abs(interval.high) * kRounding};
  }
  return known_[id] = as_held(hull({interval.low, interval.high}), value.type);
}

}  // namespace smelt::importer
