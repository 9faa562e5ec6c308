#include "compiler/emit/example_lengths.h"

#include <algorithm>

#include "compiler/ir/reference/true_shapes.h"

namespace smelt {
namespace {

constexpr int64_t kLargestShortening = 1 << 16;

/// The first of the points, which lie one after another, that meets all conditions.
std::optional<Dims> first_taken(const Lengths& lengths, const Dims& points) {
  const auto columns = std::ssize(lengths.dimensions);
  const int64_t rows = std::ssize(points) / columns;
  const Tensor table = Tensor::of_integers(DType::I64, {rows, columns}, points);
  std::vector<bool> is_taken(rows, true);
  for (const Lengths::Condition& condition : lengths.conditions) {
    const Tensor holds = reference::evaluate_formula(condition.holds, table);
    for (int64_t row = 0; row < rows; ++row) is_taken[row] = is_taken[row] && holds.integer(row) != 0;
  }
  const int64_t row = std::ranges::find(is_taken, true) - is_taken.begin();
  if (row == rows) return std::nullopt;
  return Dims(points.begin() + row * columns, points.begin() + (row + 1) * columns);
}

/// Shortens the dimensions from `first` to `end` by as little as will do.
std::optional<Dims> shortened(const Lengths& lengths, size_t first, size_t end) {
  const Dims bounds = lengths.bounds();
  const int64_t most = std::min(*std::max_element(bounds.data() + first, bounds.data() + end), kLargestShortening);
  Dims points;
  for (int64_t shortening = 1; shortening < most; ++shortening) {
    for (size_t at = 0; at < bounds.size(); ++at)
      points.push_back(at >= first && at < end ? std::max<int64_t>(bounds[at] - shortening, 1) : bounds[at]);
  }
  return points.empty() ? std::nullopt : first_taken(lengths, points);
}

}  // namespace

Dims example_lengths(const Lengths& lengths) {
  Dims bounds = lengths.bounds();
  if (bounds.empty() || first_taken(lengths, bounds)) return bounds;
  // A state's dimensions come last, and give way first.
  for (size_t end = bounds.size(); end > 0; --end) {
    if (std::optional<Dims> found = shortened(lengths, end - 1, end)) return *found;
  }
  return shortened(lengths, 0, bounds.size()).value_or(bounds);
}

}  // namespace smelt
