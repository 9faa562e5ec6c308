#include "compiler/passes/limits/reach.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/lengths.h"

namespace smelt {
namespace {

/// Sums and products of a few such numbers cannot overflow.
bool is_moderate(const Range& range) { return range.within(-(int64_t{1} << 40), int64_t{1} << 40); }
bool is_number(Scalar formula) { return formula.instr().op == Op::Constant; }
bool is_index(DType type) { return type == DType::I64 || type == DType::I32; }

/// Formulas of which this one is the largest. Sums and quotients are taken inside a Max.
Index alternatives(Scalar formula) {
  ExprBuilder& builder = *formula.builder;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): new instructions may move the old ones.
  const Instr instr = formula.instr();
  Index found;
  if (instr.op == Op::Max) {
    for (const int arg : instr.args) std::ranges::copy(alternatives({&builder, arg}), std::back_inserter(found));
  } else if (instr.op == Op::Quotient) {
    for (const Scalar each : alternatives({&builder, instr.args[0]}))
      found.push_back(builder.quotient(each, instr.integer));
  } else if (instr.op == Op::Affine && instr.args.size() == 1 && instr.factors[0] > 0) {
    for (const Scalar each : alternatives({&builder, instr.args[0]}))
      found.push_back(each * instr.factors[0] + instr.integer);
  }
  const auto is_safe = [](Scalar each) { return is_moderate(each.instr().range); };
  return !found.empty() && std::ranges::all_of(found, is_safe) ? found : Index{formula};
}

}  // namespace

Scalar larger(Scalar a, Scalar b) {
  Index all = alternatives(a);
  std::ranges::copy(alternatives(b), std::back_inserter(all));
  std::ranges::sort(all, {}, &Scalar::id);
  Index kept;
  for (const Scalar each : all) {
    if (std::ranges::any_of(kept, [&](Scalar other) { return (other - each).instr().range.min >= 0; })) continue;
    std::erase_if(kept, [&](Scalar other) { return (each - other).instr().range.min >= 0; });
    kept.push_back(each);
  }
  return std::accumulate(kept.begin() + 1, kept.end(), kept[0], [](Scalar x, Scalar y) { return maximum(x, y); });
}

MapReach::MapReach(const Graph& graph, const Node& node, ExprBuilder& formulas, const Knowledge& known)
    : graph_(graph), node_(node), formulas_(formulas), known_(known), map_(graph[node.output()].shape) {
  const auto read = [&](int64_t input, const Index& index) {
    const Value& value = graph[node.inputs[input]];
    return map_.load(input, value.type, value.shape, index);
  };
  const Map& map = *node.as<Map>();
  result_ = map_.splice(map.expr, map_.coords(), read).back();
  if (map.guard) guard_ = map_.splice(*map.guard, map_.coords(), read).back();
}

std::optional<Scalar> MapReach::formula(int id) {
  const std::optional<Scalar> built = formula_of_any_range(id);
  return built && is_moderate(built->instr().range) ? built : std::nullopt;
}

std::optional<Scalar> MapReach::formula_of_any_range(int id) {
  if (!known_formulas_.contains(id)) known_formulas_[id] = build_formula(map_.instr(id));
  return known_formulas_[id];
}

/// Formulas are I64 or Bool throughout, so an I32 is taken only where it cannot have wrapped.
std::optional<Scalar> MapReach::build_formula(const Instr& instr) {
  if (!is_index(instr.type) && instr.type != DType::Bool) return std::nullopt;
  const DType type = instr.type == DType::Bool ? DType::Bool : DType::I64;
  if (instr.op == Op::Constant) return formulas_.integer(instr.integer, type);
  if (instr.op == Op::Coord || instr.op == Op::CheckIndex) return std::nullopt;
  if (instr.op == Op::Load) {
    const ValueId source = node_.inputs[instr.integer];
    if (known_.measures.contains(source)) return known_.measures.at(source);
    if (source != lengths_of(graph_)) return std::nullopt;
    const Instr& dimension = map_.instr(instr.args[0]);
    const bool is_length = dimension.op == Op::Constant && dimension.integer < std::ssize(graph_.lengths->dimensions);
    return is_length ? std::optional(formulas_.coord(dimension.integer)) : std::nullopt;
  }
  Index args;
  for (const int arg : instr.args) {
    const std::optional<Scalar> known = formula_of_any_range(arg);
    if (!known) return std::nullopt;
    args.push_back(*known);
  }
  const Scalar built = instr.op == Op::Affine      ? formulas_.flatten(args, instr.factors) + instr.integer
                       : instr.op == Op::Quotient  ? formulas_.quotient(args[0], instr.integer)
                       : instr.op == Op::Remainder ? formulas_.remainder(args[0], instr.integer)
                       : instr.op == Op::Cast      ? cast(args[0], type)
                                                   : formulas_.apply(instr.op, args);
  if (instr.type == DType::I32 && !built.instr().range.within(INT32_MIN, INT32_MAX)) return std::nullopt;
  return built;
}

void MapReach::assume(int condition, bool holds, Facts& facts) {
  const Instr& instr = map_.instr(condition);
  if (const std::optional<Scalar> gate = formula(condition); gate && holds) {
    const auto first_measure = std::ssize(formulas_.domain()) - std::ssize(known_.measures);
    const Dims axes = coordinates_of(formulas_.finish(*gate));
    if (axes.size() == 1 && axes[0] >= first_measure) facts[kGateFact] = cast(*gate, DType::I64);
  }
  if (instr.op == Op::Not) assume(instr.args[0], !holds, facts);
  if (instr.op == (holds ? Op::And : Op::Or)) {
    for (const int arg : instr.args) assume(arg, holds, facts);
  }
  if ((instr.op != Op::Less && instr.op != Op::LessEqual) || !is_index(map_.instr(instr.args[0]).type)) return;
  const bool is_strict = (instr.op == Op::Less) == holds;
  if (const std::optional<Scalar> end = formula(instr.args[holds ? 1 : 0]))
    assume_at_most(instr.args[holds ? 0 : 1], is_strict ? *end - 1 : *end, facts);
}

/// A bound on a sum also bounds the term that has the largest factor.
void MapReach::assume_at_most(int id, Scalar most, Facts& facts) {
  if (!is_number(most)) facts[id] = most;
  const Instr& sum = map_.instr(id);
  if (sum.op != Op::Affine) return;
  std::optional<size_t> leading;
  for (size_t term = 0; term < sum.args.size(); ++term) {
    if (!formula(sum.args[term]) && sum.factors[term] > (leading ? sum.factors[*leading] : 0)) leading = term;
  }
  if (!leading) return;
  Scalar room = most - sum.integer;
  for (size_t term = 0; term < sum.args.size(); ++term) {
    if (term == *leading) continue;
    const Range range = map_.instr(sum.args[term]).range;
    const int64_t least = sum.factors[term] > 0 ? range.min : range.max;
    room = room - formula(sum.args[term]).value_or(formulas_.integer(least)) * sum.factors[term];
  }
  if (is_moderate(room.instr().range))
    assume_at_most(sum.args[*leading], formulas_.quotient(room, sum.factors[*leading]), facts);
}

std::optional<Scalar> MapReach::most(int id, Facts& facts) {
  const Instr& instr = map_.instr(id);
  if (!is_index(instr.type)) return std::nullopt;
  if (const std::optional<Scalar> exact = formula(id)) return exact;
  if (const auto known = facts.find(id); known != facts.end())
    return known->second.builder != nullptr ? std::optional(known->second) : std::nullopt;
  std::optional<Scalar> found = derive_most(instr, facts);
  if (!found || !is_moderate(found->instr().range) || found->instr().range.min >= instr.range.max)
    found = is_moderate({instr.range.max, instr.range.max}) ? std::optional(formulas_.integer(instr.range.max))
                                                            : std::nullopt;
  facts[id] = found.value_or(Scalar());
  return found;
}

std::optional<Scalar> MapReach::derive_most(const Instr& instr, Facts& facts) {
  switch (instr.op) {
    case Op::Affine: return most_of_sum(instr, facts);
    case Op::Load: {
      const auto known = known_.largest.find(node_.inputs[instr.integer]);
      return known != known_.largest.end() ? std::optional(known->second) : std::nullopt;
    }
    case Op::Quotient: {
      const std::optional<Scalar> dividend = most(instr.args[0], facts);
      return dividend ? std::optional(formulas_.quotient(*dividend, instr.integer)) : std::nullopt;
    }
    case Op::Cast: {
      const bool wraps = instr.type == DType::I32 && !map_.instr(instr.args[0]).range.within(INT32_MIN, INT32_MAX);
      return wraps ? std::nullopt : most(instr.args[0], facts);
    }
    case Op::Min: {
      // Either will do. One that is exact is the likelier to be tight.
      const bool second_is_exact = formula(instr.args[1]).has_value();
      const std::optional<Scalar> preferred = most(instr.args[second_is_exact ? 1 : 0], facts);
      return preferred && !is_number(*preferred) ? preferred : most(instr.args[second_is_exact ? 0 : 1], facts);
    }
    case Op::Max:
    case Op::Select: {
      const std::optional<Scalar> a = most(instr.args.end()[-2], facts);
      const std::optional<Scalar> b = most(instr.args.back(), facts);
      return a && b ? std::optional(larger(*a, *b)) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<Scalar> MapReach::most_of_sum(const Instr& sum, Facts& facts) {
  Scalar total = formulas_.integer(sum.integer);
  for (size_t term = 0; term < sum.args.size(); ++term) {
    const int id = sum.args[term];
    const std::optional<Scalar> end =
        sum.factors[term] > 0 ? most(id, facts) : formula(id).value_or(formulas_.integer(map_.instr(id).range.min));
    if (!end) return std::nullopt;
    total = total + *end * sum.factors[term];
  }
  return total;
}

std::set<int64_t> MapReach::periods_of(int id, const LimitSet& limits) const {
  const Instr& instr = map_.instr(id);
  std::set<int64_t> periods;
  if (instr.op == Op::Coord) {
    for (const auto& [place, length] : limits) {
      if (place.first == instr.integer) periods.insert(place.second);
    }
  }
  if (instr.op != Op::Affine && instr.op != Op::Quotient && instr.op != Op::Remainder) return periods;
  for (size_t term = 0; term < instr.args.size(); ++term) {
    const int64_t factor = instr.op == Op::Affine ? instr.factors[term] : 1;
    const int64_t divisor = instr.op == Op::Quotient ? instr.integer : 1;
    periods.insert(factor);
    for (const int64_t period : periods_of(instr.args[term], limits)) {
      int64_t scaled = 0;
      if (period % divisor == 0 && !__builtin_mul_overflow(period / divisor, factor, &scaled)) periods.insert(scaled);
    }
  }
  return periods;
}

LimitSet MapReach::part_at(const Index& index, const Shape& shape, const LimitSet& limits, Facts facts) {
  LimitSet part;
  if (facts.contains(kGateFact)) part[kGate] = facts.at(kGateFact);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    // Where the index is limited within a period, the limit of the whole axis counts whole periods.
    int64_t unit = 1;
    const auto add = [&](int64_t period, Scalar position) {
      const std::optional<Scalar> last = most(map_.quotient(position, unit).id, facts);
      if (!last || is_number(*last)) return;
      part[{axis, period}] = (*last + 1) * unit;
      unit = period;
    };
    for (const int64_t period : periods_of(index[axis].id, limits)) {
      if (period > 1 && period < shape[axis] && shape[axis] % period == 0 && period % unit == 0)
        add(period, map_.remainder(index[axis], period));
    }
    add(shape[axis], index[axis]);
  }
  return part;
}

std::optional<Scalar> MapReach::largest_element() {
  Facts facts;
  const bool keeps_type = graph_[node_.output()].type == result_.type();
  const std::optional<Scalar> found = guard_ || !keeps_type ? std::nullopt : most(result_.id, facts);
  return found && !is_number(*found) ? found : std::nullopt;
}

LimitSet MapReach::stored_part() {
  Facts facts;
  if (guard_) assume(guard_->id, true, facts);
  return part_at(map_.coords(), map_.domain(), {}, facts);
}

std::vector<std::pair<ValueId, LimitSet>> MapReach::read_parts(const LimitSet& limits) {
  const int last = std::max(result_.id, guard_.value_or(result_).id);
  // An instruction matters where any of its readers does, so it keeps the facts that they agree on.
  std::vector<std::optional<Facts>> matters(last + 1);
  const auto pass_on = [&](int id, const Facts& facts) {
    if (!matters[id]) matters[id] = facts;
    std::erase_if(*matters[id], [&](const auto& fact) {
      return !facts.contains(fact.first) || facts.at(fact.first).id != fact.second.id;
    });
  };
  Facts own;
  for (const auto& [place, length] : limits) {
    if (place == kGate) own[kGateFact] = length;
    if (place != kGate) assume_at_most(map_.remainder(map_.coord(place.first), place.second).id, length - 1, own);
  }
  if (guard_) {
    pass_on(guard_->id, {});
    assume(guard_->id, true, own);
  }
  pass_on(result_.id, own);

  std::vector<std::pair<ValueId, LimitSet>> parts;
  for (int id = last; id >= 0; --id) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): new instructions may move the old ones.
    const Instr instr = map_.instr(id);
    // A kernel may check an index wherever it runs, and garbage there would be reported as a fault.
    if (instr.op == Op::CheckIndex) pass_on(id, {});
    if (!matters[id]) continue;
    Index args;
    for (const int arg : instr.args) {
      Facts facts = *matters[id];
      if (instr.op == Op::Select && !args.empty()) assume(instr.args[0], args.size() == 1, facts);
      pass_on(arg, facts);
      args.push_back({&map_, arg});
    }
    if (instr.op != Op::Load) continue;
    const ValueId value = node_.inputs[instr.integer];
    if (!graph_[value].constant) parts.emplace_back(value, part_at(args, graph_[value].shape, limits, *matters[id]));
  }
  return parts;
}

}  // namespace smelt
