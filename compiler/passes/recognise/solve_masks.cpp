#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/ir/access.h"
#include "compiler/ir/logit.h"
#include "compiler/passes/recognise/attention.h"
#include "compiler/passes/recognise/masks.h"

namespace smelt {
namespace {

constexpr int64_t kKeyAxis = 3;

/// Solving costs nothing at run time, but a short Attention has no blocks to skip, and may as well run on cuDNN.
bool may_pay(int64_t queries, int64_t keys, bool has_length) {
  return keys >= 256 && keys < INT32_MAX && (queries >= 128 || has_length);
}

/// Whether a constant is 0, 1, 2 and so on, as a folded Range is.
bool counts_up(const Value& value) {
  if (!value.constant || value.trained || value.type != DType::I64) return false;
  for (int64_t i = 0; i < value.size(); ++i) {
    if (value.constant->integer(i) != i) return false;
  }
  return true;
}

bool depends_on(Scalar scalar, int64_t axis) { return uses_axis(scalar.builder->finish(scalar), axis); }

Scalar argument(Scalar of, size_t which) { return {of.builder, of.instr().args[which]}; }

/// `select(condition, value, -infinity)`, in either order.
struct Masked {
  static std::optional<Masked> of(Scalar scalar) {
    if (scalar.instr().op != Op::Select) return std::nullopt;
    for (const size_t side : {1, 2}) {
      const Instr& fill = argument(scalar, 3 - side).instr();
      if (fill.op == Op::Constant && fill.real == -HUGE_VAL)
        return Masked{argument(scalar, 0), side == 1, argument(scalar, side)};
    }
    return std::nullopt;
  }

  Scalar condition;
  bool keeps;  ///< The condition's value where there is no -infinity.
  Scalar value;
};

/// For a condition like `select(c, 1, 0) == 0`, which a triangle of ones gives, the same in terms of `c`.
std::optional<Scalar> without_numbers(Scalar condition) {
  if (condition.instr().op != Op::Equal) return std::nullopt;
  const Scalar choice = argument(condition, 0);
  if (choice.instr().op != Op::Select || !is_float(choice.type())) return std::nullopt;
  const Index numbers{argument(condition, 1), argument(choice, 1), argument(choice, 2)};
  if (!std::ranges::all_of(numbers, [](Scalar each) { return each.instr().op == Op::Constant; })) return std::nullopt;
  const bool if_true = numbers[1].instr().real == numbers[0].instr().real;
  const bool if_false = numbers[2].instr().real == numbers[0].instr().real;
  if (if_true == if_false) return std::nullopt;
  return if_true ? argument(choice, 0) : !argument(choice, 0);
}

/// A condition on a key as `first <= key && key < end && rest`.
struct Interval {
  Interval(Scalar condition, bool holds, int64_t keys)
      : first(condition.builder->integer(0)), end(first + keys), rest(condition.builder->integer(1, DType::Bool)) {
    take_apart(condition, holds);
  }

  Scalar first;
  Scalar end;
  Scalar rest;
  bool has_bounds = false;

 private:
  void take_apart(Scalar condition, bool holds) {
    const Op op = condition.instr().op;
    if (op == Op::Not) {
      take_apart(argument(condition, 0), !holds);
    } else if (const std::optional<Scalar> plain = without_numbers(condition)) {
      take_apart(*plain, holds);
    } else if (op == (holds ? Op::And : Op::Or)) {
      for (const size_t side : {0, 1}) take_apart(argument(condition, side), holds);
    } else if ((op != Op::Less && op != Op::LessEqual) ||
               !solve(argument(condition, holds ? 0 : 1), argument(condition, holds ? 1 : 0),
                      (op == Op::Less) == holds)) {
      rest = rest && (holds ? condition : !condition);
    }
  }

  /// Solves `low < high`, or `low <= high`, for the key.
  bool solve(Scalar low, Scalar high, bool is_strict) {
    const auto is_moderate = [](Scalar side) {
      return side.type() == DType::I64 && side.instr().range.within(INT32_MIN, INT32_MAX);
    };
    if (!is_moderate(low) || !is_moderate(high)) return false;
    const Scalar key = low.builder->coord(kKeyAxis);
    const Scalar room = high - low - (is_strict ? 1 : 0);
    if (!depends_on(room + key, kKeyAxis)) {
      end = minimum(end, room + key + 1);
    } else if (!depends_on(key - room, kKeyAxis)) {
      first = maximum(first, key - room);
    } else {
      return false;
    }
    has_bounds = true;
    return true;
  }
};

/// What replaces the terms and the ranges of an Attention.
struct Solution {
  std::vector<ValueId> inputs;
  std::optional<Expr> logit;
};

class Solver {
 public:
  Solver(Rewriter& rewriter, const Node& node)
      : rewriter_(rewriter), graph_(rewriter.graph()), node_(node), terms_(terms_of(node)), logit_({}) {}

  std::optional<Solution> solve() {
    const Attention& attention = *node_.as<Attention>();
    if (!attention.logit) return terms_.empty() ? std::nullopt : solve(0, std::nullopt);
    const std::optional<Masked> outermost = Masked::of(logit_of(attention, arguments(terms_.size())));
    if (!outermost || outermost->condition.instr().op != Op::Load) return std::nullopt;
    const int64_t input = outermost->condition.instr().integer;
    const auto is_mask = [&](const Instr& instr) { return instr.op == Op::Load && instr.integer == input; };
    if (std::ranges::any_of(logit_.finish(outermost->value).code, is_mask)) return std::nullopt;
    return solve(input - 1, outermost->keeps);
  }

 private:
  /// With `keeps`, the term is a Bool that replaces scores. Without, it is a bias.
  std::optional<Solution> solve(size_t number, std::optional<bool> keeps) {
    const Value term = graph_[terms_[number]];
    if (term.shape[1] > 1 || term.shape[kKeyAxis] == 1) return std::nullopt;
    MapBuilder map(graph_, term.shape);
    const auto read = [&](ValueId id, const Index& index) {
      const Scalar element = map.read(id, index);
      if (element.instr().op != Op::Load || !counts_up(graph_[id])) return element;
      Index clamped;
      for (size_t axis = 0; axis < index.size(); ++axis) clamped.push_back(argument(element, axis));
      return map.flatten(clamped, row_major_strides(graph_[id].shape));
    };
    const Scalar element = read_through_maps(rewriter_, map, terms_[number], map.coords(), read);
    const std::optional<Masked> mask = keeps ? Masked{element, *keeps, map.real(0)} : Masked::of(element);
    if (!mask) return std::nullopt;
    const Interval interval(mask->condition, mask->keeps, term.shape[kKeyAxis]);
    if (!interval.has_bounds) return std::nullopt;

    Solution solution{terms_, node_.as<Attention>()->logit};
    const Instr rest = interval.rest.instr();
    const Instr bias = mask->value.instr();
    if (rest.op == Op::Constant && rest.integer != 0 && bias.op == Op::Constant && bias.real == 0) {
      solution.inputs.erase(solution.inputs.begin() + static_cast<int64_t>(number));
      if (keeps) solution.logit = logit_without(number, *keeps);
    } else {
      const Scalar left = !keeps   ? select(interval.rest, mask->value, -HUGE_VAL)
                          : *keeps ? interval.rest
                                   : !interval.rest;
      MapBuilder smaller(graph_, extents_of(left));
      solution.inputs[number] = smaller.add(moved(left, smaller), term.type);
    }
    solution.inputs.push_back(add_ranges(interval, term.shape[kKeyAxis]));
    return solution;
  }

  /// The score and the terms, as if that of the number `dropped` were gone.
  std::vector<Scalar> arguments(size_t dropped) {
    std::vector<Scalar> all{logit_.load(0, graph_[node_.output()].type, {}, {})};
    for (size_t i = 0; i < terms_.size(); ++i)
      all.push_back(logit_.load(static_cast<int64_t>(i < dropped ? i + 1 : i), graph_[terms_[i]].type, {}, {}));
    return all;
  }

  std::optional<Expr> logit_without(size_t number, bool keeps) {
    std::vector<Scalar> given = arguments(number);
    given[number + 1] = logit_.integer(keeps ? 1 : 0, DType::Bool);
    const Scalar logit = logit_of(*node_.as<Attention>(), given);
    return logit.id == given[0].id && terms_.size() == 1 ? std::nullopt : std::optional(logit_.finish(logit));
  }

  static Shape extents_of(Scalar scalar) {
    Shape shape = scalar.builder->domain();
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) shape[axis] = depends_on(scalar, axis) ? shape[axis] : 1;
    return shape;
  }

  static Scalar moved(Scalar scalar, MapBuilder& to) {
    const auto read = [&](int64_t value, const Index& index) { return to.read(static_cast<ValueId>(value), index); };
    return to.splice(scalar.builder->finish(scalar), to.coords(), read).back();
  }

  ValueId add_ranges(const Interval& interval, int64_t keys) {
    const bool has_ranges = node_.as<Attention>()->has_key_ranges;
    Shape shape = has_ranges ? graph_[node_.inputs.back()].shape : Shape{1, 1, 1, 2};
    for (const Scalar side : {interval.first, interval.end}) shape = broadcast_shapes(shape, extents_of(side)).value();
    MapBuilder map(graph_, shape);
    const auto side = [&](Scalar own) { return cast(clamp(moved(own, map), 0, keys), DType::I32); };
    const auto known = [&](int64_t which) {
      return map.read(node_.inputs.back(), {map.coord(0), map.coord(1), map.coord(2), map.integer(which)});
    };
    const Scalar first = has_ranges ? maximum(side(interval.first), known(0)) : side(interval.first);
    const Scalar own = select(map.coord(kKeyAxis) < 1, first, side(interval.end));
    // In this form `find_limits` sees that no range ends later than before.
    return map.add(has_ranges ? minimum(own, known(1)) : own, DType::I32);
  }

  Rewriter& rewriter_;
  Graph& graph_;
  const Node& node_;
  std::vector<ValueId> terms_;
  ExprBuilder logit_;
};

}  // namespace

Graph solve_masks(Graph graph) {
  std::map<std::string, std::optional<Solution>> known;
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    const Graph& current = rewriter.graph();
    Attention* attention = node.as<Attention>();
    if (attention == nullptr || current[node.output()].size() == 0 ||
        !may_pay(current[node.output()].shape[2], current[node.inputs[1]].shape[2], attention->has_key_ranges)) {
      return {};
    }
    const auto [entry, is_new] = known.try_emplace(masking_of(current, node));
    if (is_new) entry->second = Solver(rewriter, node).solve();
    if (const std::optional<Solution>& solution = entry->second) {
      node.inputs.resize(Attention::kFirstTerm);
      node.inputs.insert(node.inputs.end(), solution->inputs.begin(), solution->inputs.end());
      attention->logit = solution->logit;
      attention->has_key_ranges = true;
    }
    return {};
  });
}

}  // namespace smelt
