#pragma once

#include <random>

#include "compiler/ir/lengths.h"

namespace smelt::importer {

/// An open measure is saturated at this, and at its negative.
constexpr int64_t kFar = (int64_t{1} << 30) - 1;

/// Thousands of settings of the dimensions and the measures, at which to try formulas. The first has all at their
/// bounds.
class Points {
 public:
  /// `favourites` are values that a measure should take now and then.
  Points(const Dims& bounds, Dims favourites);

  int count() const { return count_; }
  /// Adds a coordinate that is `value - range.min`, for a value in `range`.
  void add_measure(Range range, bool is_open);
  /// Whether open measures come near kFar at a point. At the others they stay below an eighth of it.
  static bool is_far(int point) { return point % 4 == 3; }

  Dims evaluate(const Lengths::Formula& formula) const;

 private:
  int64_t draw(int point, Range range);

  std::vector<Tensor> columns_;
  int count_;
  Dims favourites_;
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): compiles must repeat.
};

/// Whether a condition holds for all values of its coordinates. False too where those are too many to try.
bool always_holds(const Lengths::Formula& condition);

}  // namespace smelt::importer
