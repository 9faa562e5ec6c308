#pragma once

#include <cmath>
#include <type_traits>

#include "compiler/ir/operations.h"
#include "compiler/ir/tensor.h"

namespace smelt::reference {

/// Whether `a` comes strictly before `b` when the largest, or the smallest, comes first. NaN comes before any number.
template <typename T>
bool is_more_extreme(T a, T b, bool largest) {
  if (std::isnan(a) || std::isnan(b)) return !std::isnan(b);
  return largest ? a > b : a < b;
}

/// Combines values of the lane T one by one. Floats accumulate in double, and integers wrap.
template <typename T>
class Fold {
 public:
  /// `stored` gives the limits that Max and Min start from.
  Fold(Combiner combiner, DType stored) : combiner_(combiner), total_(combiner == Combiner::Product ? 1 : 0) {
    const double limit = seeks_largest() ? -HUGE_VAL : HUGE_VAL;
    if constexpr (std::is_floating_point_v<T>) {
      extreme_ = limit;
    } else {
      extreme_ = stored == DType::Bool ? limit > 0 : saturate_to_integer(limit, stored);
    }
  }

  void add(T value, int64_t position = 0) {
    if (combiner_ == Combiner::Sum) {
      total_ += value;
    } else if (combiner_ == Combiner::Product) {
      total_ *= value;
    } else if (empty_ || is_more_extreme(value, extreme_, seeks_largest())) {
      extreme_ = value;
      position_ = position;
      empty_ = false;
    }
  }

  T value() const { return combiner_ <= Combiner::Product ? static_cast<T>(total_) : extreme_; }

  /// Stores the value, or the position for an Arg kind.
  void store(Tensor& result, int64_t index) const {
    if (gives_position(combiner_)) {
      result.data<int64_t>()[index] = position_;
    } else {
      result.data<T>()[index] = value();
    }
  }

 private:
  bool seeks_largest() const { return combiner_ == Combiner::Max || combiner_ == Combiner::ArgMax; }

  Combiner combiner_;
  std::conditional_t<std::is_floating_point_v<T>, double, uint64_t> total_;
  T extreme_;
  int64_t position_ = 0;
  bool empty_ = true;
};

/// Softmax, or its logarithm, of `length` values. `result` may be `row`.
template <typename T>
void softmax_row(const T* row, int64_t length, bool log, T* result) {
  T largest = -HUGE_VAL;
  for (int64_t i = 0; i < length; ++i) largest = row[i] > largest ? row[i] : largest;
  double total = 0;
  for (int64_t i = 0; i < length; ++i) {
    const T shifted = row[i] - largest;
    const T power = std::exp(shifted);
    result[i] = log ? shifted : power;
    total += power;
  }
  const double log_total = std::log(total);
  for (int64_t i = 0; i < length; ++i) result[i] = log ? result[i] - log_total : result[i] / total;
}

}  // namespace smelt::reference
