#include "compiler/import/bounded/length_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "compiler/import/limits.h"
#include "compiler/import/model_file.h"
#include "compiler/ir/reference/true_shapes.h"
#include "compiler/support/checked.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

Shape domain_of(const std::vector<Lengths::Dimension>& dimensions) {
  Shape domain;
  for (const Lengths::Dimension& dimension : dimensions) domain.push_back(dimension.bound + 1);
  return domain;
}

/// Models tie their dimensions together, and want them to be multiples of a power of two. Enough points must survive.
Dims random_point(const Dims& bounds, std::mt19937_64& random) {
  Dims point;
  const int64_t multiple = int64_t{1} << (random() % 2 == 0 ? 0 : random() % 8);
  for (const int64_t bound : bounds) {
    const Dims ends{0, 1, bound};
    const auto inside = static_cast<int64_t>(random() % (bound + 1));
    point.push_back(random() % 4 == 0 ? ends[random() % ends.size()] : inside / multiple * multiple);
  }
  const auto any = [&] { return random() % point.size(); };
  for (uint64_t ties = random() % 3; ties > 0; --ties) {
    const size_t tied = any();
    const int64_t first = point[any()];
    point[tied] = std::min(first + (random() % 2 == 0 ? point[any()] : 0), bounds[tied]);
  }
  return point;
}

Tensor make_points(const Dims& bounds) {
  constexpr int64_t kSwept = 1024;
  constexpr int kRandomPoints = 8192;
  Dims all = bounds;
  const auto add = [&](const Dims& point) { all.insert(all.end(), point.begin(), point.end()); };
  std::mt19937_64 random(bounds.size());
  for (size_t swept = 0; swept < bounds.size(); ++swept) {
    Dims point = bounds;
    for (int64_t step = 0; step <= std::min(bounds[swept], 2 * kSwept); ++step) {
      point[swept] = step < kSwept ? step : bounds[swept] + kSwept - step;
      add(point);
    }
  }
  for (int count = 0; count < kRandomPoints && !bounds.empty(); ++count) add(random_point(bounds, random));
  const int64_t width = std::ssize(bounds);
  return Tensor::of_integers(DType::I64, {width > 0 ? std::ssize(all) / width : 1, width}, all);
}

}  // namespace

LengthSpace::LengthSpace(const Graph& graph, std::vector<Lengths::Dimension> dimensions)
    : ExprBuilder(domain_of(dimensions)),
      graph_(graph),
      dimensions_(std::move(dimensions)),
      points_(make_points(Lengths{dimensions_}.bounds())),
      valid_(points_.shape()[0]),
      known_(coords()) {
  std::iota(valid_.begin(), valid_.end(), 0);
  declared_ = valid_;
  for (const Scalar length : known_) settled_[length.id] = length;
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
  if (known.empty()) known = reference::evaluate_formula(finish(formula), points_).integers();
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

Scalar LengthSpace::settle(Scalar formula) {
  formula = folded(cast(formula, DType::I64));
  if (number(formula)) {
    if (*number(formula) < 0) throw InputError("an axis would have the length {}", *number(formula));
    return formula;
  }
  if (const auto earlier = settled_.find(formula.id); earlier != settled_.end()) return earlier->second;
  require(formula >= 0, "a length that is not negative");
  const Dims& found = values(formula);
  if (const Scalar first = integer(found[valid_.front()]); assume_equal(formula, first))
    return settled_[formula.id] = first;
  for (const Scalar length : known_) {
    if (assume_equal(formula, length)) return settled_[formula.id] = length;
  }
  int64_t most = 0;
  for (const int point : declared_) most = std::max(most, found[point]);
  if (most > kMostTensorBytes) throw InputError("an axis would have a length of up to {}", most);
  if (most == 1) {
    require(equal(formula, 1), "an axis that is not empty");
    return settled_[formula.id] = integer(1);
  }
  require(formula <= most, fmt::format("a length of at most {}", most));
  const Scalar length = known_.emplace_back(clamp(formula, 0, most));
  return settled_[length.id] = settled_[formula.id] = length;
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
  holds = folded(holds);
  if (number(holds) == 1 || required_.contains(holds.id)) return;
  if (number(holds) == 0) throw InputError("it needs {}", what);
  const Dims& found = values(holds);
  std::vector<int> left = valid_;
  std::erase_if(left, [&](int point) { return found[point] == 0; });
  for (const Instr& instr : finish(holds).code) {
    if (instr.op != Op::Coord || has_choice(instr.integer, left)) continue;
    throw InputError("it needs {}, which leaves no choice for the bounded dimension {}\n{}", what,
                     quote(dimensions_[instr.integer].name),
                     "give that a fixed extent, or export the model with the axis dynamic throughout");
  }
  if (left.empty()) throw InputError("it needs {}", what);
  valid_ = std::move(left);
  required_[holds.id] = true;
  const std::vector<Origin>& origins = graph_.current_origins;
  const std::string subject =
      origins.empty() ? "it" : fmt::format("{} ({})", quote(origins[0].name), printable(origins[0].op_type));
  conditions_.push_back({finish(holds), fmt::format("{} needs {}", subject, what)});
}

}  // namespace smelt::importer
