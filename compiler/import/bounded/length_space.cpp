#include "compiler/import/bounded/length_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "compiler/import/limits.h"
#include "compiler/import/model_file.h"
#include "compiler/ir/reference/true_shapes.h"
#include "compiler/support/checked.h"
#include "compiler/support/cure.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

Shape domain_of(const std::vector<Lengths::Dimension>& dimensions) {
  Shape domain;
  for (const Lengths::Dimension& dimension : dimensions) domain.push_back(dimension.bound + 1);
  return domain;
}

/// Fewer points than this prove too little.
constexpr size_t kFewestPoints = 512;

}  // namespace

LengthSpace::LengthSpace(const Graph& graph, std::vector<Lengths::Dimension> dimensions, Dims given_bounds,
                         std::function<Scalar(Scalar, Range)> store)
    : ExprBuilder(domain_of(dimensions)),
      graph_(graph),
      dimensions_(std::move(dimensions)),
      store_(std::move(store)),
      points_(Lengths{dimensions_}.bounds(), std::move(given_bounds)),
      valid_(points_.count()) {
  std::iota(valid_.begin(), valid_.end(), 0);
  declared_ = valid_;
  for (const Scalar length : coords()) findings.known.emplace_back(length, findings.settled[length.id] = length);
  findings.is_active = integer(1, DType::Bool);
}

Scalar LengthSpace::add_measure(ValueId value, Range range, bool is_open) {
  measures_.push_back({value, is_open});
  points_.add_measure(range, is_open);
  return add_axis(range.max - range.min + 1) + range.min;
}

std::optional<ValueId> LengthSpace::value_of(int64_t coordinate) const {
  const int64_t measure = coordinate - std::ssize(dimensions_);
  return measure >= 0 ? std::optional(measures_[measure].value) : std::nullopt;
}

Dims LengthSpace::measures_in(Scalar formula) const {
  Dims coordinates = measures_.empty() ? Dims() : coordinates_of(finish(formula));
  std::erase_if(coordinates, [&](int64_t each) { return each < std::ssize(dimensions_); });
  return coordinates;
}

bool LengthSpace::has_open_measure(Scalar formula) const {
  return std::ranges::any_of(measures_in(formula),
                             [&](int64_t each) { return measures_[each - dimensions_.size()].is_open; });
}

void LengthSpace::require_exact(Scalar formula) {
  for (const int64_t each : measures_in(formula)) {
    const Scalar measure = coord(each);
    if (!has_open_measure(measure)) continue;
    // One whose range starts at 0 or more has only one open end.
    const Scalar is_above_least = bound(measure) > kFar ? measure > 0 : integer(1, DType::Bool);
    require(is_above_least && measure < bound(measure), "sizes below 2^30");
  }
}

std::optional<int64_t> LengthSpace::number(Scalar length) {
  return length.instr().op == Op::Constant ? std::optional(length.instr().integer) : std::nullopt;
}

Scalar LengthSpace::times(Scalar a, Scalar b) {
  if (number(a) || number(b)) return a * b;
  if (a.id > b.id) std::swap(a, b);
  const int64_t most = checked_mul(bound(a), bound(b));
  return clamp(a * b, 0, most);
}

Scalar LengthSpace::product(const Index& lengths) {
  Scalar result = integer(1);
  int64_t factor = 1;
  for (const Scalar length : lengths) {
    if (number(length)) factor = checked_mul(factor, *number(length));
    if (!number(length)) result = times(result, length);
  }
  return result * factor;
}

Scalar LengthSpace::folded(Scalar formula) {
  const Expr expr = finish(formula);
  if (expr.code.size() == 1 || expr.contains(Op::Coord)) return formula;
  const Tensor value = reference::evaluate_formula(expr, Tensor(DType::I64, {1, 0}));
  return is_float(value.type()) ? real(value.real(0), value.type()) : integer(value.integer(0), value.type());
}

const Dims& LengthSpace::values(Scalar formula) {
  Dims& known = values_[formula.id];
  if (known.empty()) known = points_.evaluate(finish(formula));
  return known;
}

bool LengthSpace::agree(Scalar a, Scalar b) {
  const Dims& left = values(a);
  const Dims& right = values(b);
  return std::ranges::all_of(valid_, [&](int point) { return left[point] == right[point]; });
}

bool LengthSpace::assume_equal(Scalar a, Scalar b) {
  if (a.id == b.id) return true;
  if (!agree(a, b)) return false;
  require(equal(a, b), "a length that smelt could not work out for these shapes");
  return true;
}

std::optional<Scalar> LengthSpace::known_form(Scalar formula) {
  if (const Scalar first = integer(values(formula)[valid_.front()]); assume_equal(formula, first)) return first;
  for (const auto& [earlier, length] : findings.known) {
    if (assume_equal(formula, length) || (is_measured(earlier) && assume_equal(formula, earlier))) return length;
  }
  return std::nullopt;
}

std::optional<int64_t> LengthSpace::largest(Scalar formula) {
  const Dims& found = values(formula);
  for (const std::vector<int>* points : {&declared_, &valid_}) {
    int64_t most[2] = {};
    for (const int point : *points) most[Points::is_far(point)] = std::max(most[Points::is_far(point)], found[point]);
    if (most[1] / 2 <= std::max<int64_t>(most[0], INT16_MAX) || !has_open_measure(formula))
      return std::max(most[0], most[1]);
  }
  return std::nullopt;
}

Scalar LengthSpace::bound_measured(Scalar formula, std::optional<int64_t> most) {
  constexpr int64_t kGuessedBound = 1024;
  if (subject.bound) most = std::min({*subject.bound, most.value_or(INT64_MAX), bound(formula)});
  if (!most) most = largest(formula);
  if (!most || *most > INT32_MAX)
    ask_for_bound("its output's size depends on the data, and has no bound", kGuessedBound);
  require_within_bound(formula <= *most, fmt::format("is longer than its bound of {}", *most));
  // A measure of its own keeps later formulas short, and lets steps skip what is past it.
  const bool is_plain = measures_in(formula).size() == 1 && !has_open_measure(formula) && *most > 1;
  return is_plain ? clamp(formula, 0, *most) : store_(clamp(formula, 0, *most), {0, std::max<int64_t>(*most, 2)});
}

Scalar LengthSpace::settle(Scalar formula, std::optional<int64_t> most) {
  formula = folded(cast(formula, DType::I64));
  if (number(formula)) {
    if (*number(formula) < 0) throw InputError("an axis would have the length {}", *number(formula));
    return formula;
  }
  std::map<int, Scalar>& settled = findings.settled;
  if (const auto earlier = settled.find(formula.id); earlier != settled.end()) return earlier->second;
  require(formula >= 0, "a length that is not negative");
  if (const std::optional<Scalar> known = known_form(formula)) return settled[formula.id] = *known;
  Scalar length;
  if (is_measured(formula)) {
    length = bound_measured(formula, most);
  } else {
    most = largest(formula);
    SMELT_CHECK(most.has_value());
    if (*most > kMostTensorBytes) throw InputError("an axis would have a length of up to {}", *most);
    if (*most == 1) {
      require(equal(formula, 1), "an axis that is not empty");
      return settled[formula.id] = integer(1);
    }
    require(formula <= *most, fmt::format("a length of at most {}", *most));
    length = clamp(formula, 0, *most);
  }
  findings.known.emplace_back(formula, length);
  return settled[length.id] = settled[formula.id] = length;
}

Scalar LengthSpace::capped(Scalar length) {
  if (!subject.bound || bound(length) <= std::max<int64_t>(*subject.bound, 2) || !is_measured(length)) return length;
  const Scalar shorter = bound_measured(length, {});
  return findings.settled[shorter.id] = shorter;
}

Scalar LengthSpace::unify(Scalar a, Scalar b) {
  if (a.id == b.id) return a;
  if (std::tuple(!number(b), bound(b), b.id) < std::tuple(!number(a), bound(a), a.id)) std::swap(a, b);
  require(equal(a, b), number(a) ? fmt::format("an axis of {}", *number(a)) : "two axes of equal length");
  return a;
}

bool LengthSpace::has_choice(size_t dimension, const std::vector<int>& points) {
  const Dims& found = values(coord(static_cast<int64_t>(dimension)));
  const auto first = std::ranges::find_if(points, [&](int point) { return found[point] > 0; });
  return std::any_of(first, points.end(), [&](int point) { return found[point] > 0 && found[point] != found[*first]; });
}

void LengthSpace::require(Scalar holds, std::string_view what) {
  if (number(folded(holds)) == 0) throw InputError("it needs {}", what);
  holds = folded(holds || !findings.is_active);
  if (number(holds) == 1 || required_.contains(holds.id)) return;
  const std::vector<Origin>& origins = graph_.current_origins;
  const std::string node =
      origins.empty() ? "it" : fmt::format("{} ({})", quote(origins[0].name), printable(origins[0].op_type));
  if (is_measured(holds))
    return add_check(holds, {fmt::format("the model does not take this data: {} needs {}", node, what)});

  const Dims& found = values(holds);
  std::vector<int> left = valid_;
  std::erase_if(left, [&](int point) { return found[point] == 0; });
  for (const int64_t dimension : coordinates_of(finish(holds))) {
    if (has_choice(dimension, left)) continue;
    throw InputError("it needs {}, which leaves no choice for the bounded dimension {}\n{}", what,
                     quote(dimensions_[dimension].name),
                     "give that a fixed extent, or export the model with the axis dynamic throughout");
  }
  if (left.empty()) throw InputError("it needs {}", what);
  valid_ = std::move(left);
  required_.insert(holds.id);
  conditions_.push_back({finish(holds), fmt::format("{} needs {}", node, what)});
}

void LengthSpace::require_within_bound(Scalar holds, std::string_view what) {
  const std::string message =
      fmt::format("{} {}\ncompile with a larger --bound {}=N", quote(subject.tensor), what, printable(subject.tensor));
  holds = folded(holds || !findings.is_active);
  if (number(holds) == 1 || required_.contains(holds.id)) return;
  add_check(holds, {message, true});

  // Later formulas of an open measure get their bounds from the points that are left.
  if (!has_open_measure(holds)) return;
  const Dims& found = values(holds);
  std::vector<int> left = valid_;
  std::erase_if(left, [&](int point) { return found[point] == 0; });
  if (left.size() >= std::max(kFewestPoints, valid_.size() / 3)) valid_ = std::move(left);
}

void LengthSpace::add_check(Scalar holds, Lengths::Check failure) {
  required_.insert(holds.id);
  const Dims& found = values(holds);
  if (std::ranges::count(found, 0) == 0 && always_holds(finish(holds))) return;
  checks.push_back({holds, std::move(failure)});
}

void LengthSpace::ask_for_bound(std::string_view why, int64_t guess) const {
  const FlagEdit edit{FlagEdit::Kind::Add, "--bound", fmt::format("{}={}", subject.tensor, guess)};
  throw Curable(InputError("{}\ngive it one with --bound {}=N", why, printable(subject.tensor)), Cure{{edit}});
}

}  // namespace smelt::importer
