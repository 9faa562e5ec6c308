#include "compiler/import/bounded/points.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/ir/reference/kernels.h"

namespace smelt::importer {
namespace {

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

std::vector<Dims> make_points(const Dims& bounds) {
  constexpr int64_t kSwept = 1024;
  constexpr int kRandomPoints = 8192;
  std::vector<Dims> all{bounds};
  std::mt19937_64 random(bounds.size());
  for (size_t swept = 0; swept < bounds.size(); ++swept) {
    Dims point = bounds;
    for (int64_t step = 0; step <= std::min(bounds[swept], 2 * kSwept); ++step) {
      point[swept] = step < kSwept ? step : bounds[swept] + kSwept - step;
      all.push_back(point);
    }
  }
  for (int count = 0; count < kRandomPoints; ++count)
    all.push_back(bounds.empty() ? bounds : random_point(bounds, random));
  return all;
}

/// A formula at `count` points. `coordinate` gives each that it mentions, at the builder's one position.
template <typename Coordinate>
Tensor evaluate_at(const Lengths::Formula& formula, int64_t count, const std::vector<Tensor>& inputs,
                   Coordinate coordinate) {
  ExprBuilder builder({count});
  Index position;
  for (const Instr& instr : formula.code) {
    if (instr.op != Op::Coord) continue;
    position.resize(std::max<size_t>(position.size(), instr.integer + 1));
    position[instr.integer] = coordinate(builder, instr);
  }
  const Scalar result = builder.splice(formula, position, {}).back();
  return reference::evaluate_map(builder.finish(result), inputs, {result.type(), {count}});
}

}  // namespace

Points::Points(const Dims& bounds, Dims favourites) : favourites_(std::move(favourites)) {
  const std::vector<Dims> points = make_points(bounds);
  count_ = static_cast<int>(points.size());
  for (size_t axis = 0; axis < bounds.size(); ++axis) {
    Tensor& column = columns_.emplace_back(DType::I64, Shape{count_});
    for (int point = 0; point < count_; ++point) column.set_integer(point, points[point][axis]);
  }
}

/// At some points all measures draw alike, so that a sum of many gets to its ends too.
int64_t Points::draw(int point, Range range) {
  enum Way : uint8_t { kMost, kZero, kTiny, kEitherEnd, kAnyScale, kUniform, kFavourite, kMixed };
  auto way = static_cast<Way>(point / 4 % (kMixed + 1));
  if (way == kMixed) way = static_cast<Way>(random_() % kMixed);
  if (way == kFavourite && favourites_.empty()) way = kAnyScale;
  switch (way) {
    case kMost: return range.max;
    case kZero: return 0;
    case kTiny: return static_cast<int64_t>(random_() % 3);
    case kEitherEnd: return random_() % 2 == 0 ? range.min : range.max;
    case kUniform: return std::uniform_int_distribution(range.min, range.max)(random_);
    case kFavourite: return favourites_[random_() % favourites_.size()];
    default: break;
  }
  const int64_t end = range.min < 0 && random_() % 4 == 0 ? range.min : range.max;
  const double exponent = std::uniform_real_distribution()(random_);
  return std::llround(std::pow(std::abs(end) + 1, exponent) - 1) * (end < 0 ? -1 : 1);
}

void Points::add_measure(Range range, bool is_open) {
  const Range near{std::clamp(-kFar / 8, range.min, range.max), std::clamp(kFar / 8, range.min, range.max)};
  Tensor& column = columns_.emplace_back(DType::I64, Shape{count_});
  for (int point = 0; point < count_; ++point) {
    const int64_t value = draw(point, is_open && !is_far(point) ? near : range);
    column.set_integer(point, std::clamp(value, range.min, range.max) - range.min);
  }
}

Dims Points::evaluate(const Lengths::Formula& formula) const {
  std::vector<Tensor> used;
  return evaluate_at(formula, count_, used,
                     [&](ExprBuilder& builder, const Instr& coordinate) {
                       used.push_back(columns_[coordinate.integer]);
                       return builder.load(std::ssize(used) - 1, DType::I64, {count_}, builder.coords());
                     })
      .integers();
}

bool always_holds(const Lengths::Formula& condition) {
  constexpr double kMostPoints = 1 << 20;
  double count = 1;
  for (const Instr& instr : condition.code)
    count *= instr.op == Op::Coord ? static_cast<double>(instr.range.max) + 1 : 1;
  if (count > kMostPoints) return false;
  int64_t stride = 1;
  const Tensor holds = evaluate_at(condition, std::llround(count), {}, [&](ExprBuilder& builder, const Instr& instr) {
    const int64_t extent = instr.range.max + 1;
    return builder.remainder(builder.quotient(builder.coord(0), std::exchange(stride, stride * extent)), extent);
  });
  return holds.byte_view().find('\0') == std::string_view::npos;
}

}  // namespace smelt::importer
