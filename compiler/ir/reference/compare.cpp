#include "compiler/ir/reference/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace smelt {
namespace {

std::string element_text(const Tensor& tensor, int64_t position) {
  if (tensor.type() == DType::U64) return std::to_string(tensor.data<uint64_t>()[position]);
  return is_float(tensor.type()) ? fmt::format("{:.7g}", tensor.real(position))
                                 : std::to_string(tensor.integer(position));
}

std::string difference_at(const Tensor& actual, const Tensor& expected, int64_t position) {
  Dims index = row_major_strides(actual.shape());
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = position / index[axis] % actual.shape()[axis];
  return fmt::format("at {} it is {}, expected {}", format_dims(index), element_text(actual, position),
                     element_text(expected, position));
}

/// Whether two elements differ in a way that no tolerance excuses.
bool differ_outright(const Tensor& actual, const Tensor& expected, int64_t position) {
  if (!is_float(actual.type())) return actual.integer(position) != expected.integer(position);
  const double a = actual.real(position);
  const double e = expected.real(position);
  return !(std::isfinite(a) && std::isfinite(e)) && !(std::isnan(a) && std::isnan(e)) && a != e;
}

Comparison compare_finite(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  // The squares of doubles need the range of long double.
  long double errors = 0;
  long double magnitudes = 0;
  long double largest_error = 0;
  int64_t worst = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const long double value = expected.real(i);
    if (!std::isfinite(value)) continue;
    const long double error = std::abs(actual.real(i) - value);
    errors += error * error;
    magnitudes += value * value;
    ++count;
    if (error > largest_error) {
      largest_error = error;
      worst = i;
    }
  }
  Comparison result{
      .agrees = std::sqrt(errors) <= tolerance.relative * std::sqrt(magnitudes) + tolerance.absolute * std::sqrt(count),
      .error = errors == 0 ? 0 : static_cast<double>(std::sqrt(errors / magnitudes))};
  result.summary = fmt::format("relative L2 error {:.2e}", result.error);
  if (count < actual.size()) {
    result.summary +=
        fmt::format(" ({} of {} elements are not finite, as expected)", actual.size() - count, actual.size());
  }
  if (!result.agrees) result.summary += "; " + difference_at(actual, expected, worst);
  return result;
}

}  // namespace

Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (is_fp8(actual.type()) && actual.type() == expected.type())
    return compare(actual.converted(DType::F32), expected.converted(DType::F32), {});
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return {.summary = fmt::format("it is {} {}, expected {} {}", name_of(actual.type()), format_shape(actual.shape()),
                                   name_of(expected.type()), format_shape(expected.shape()))};
  }
  int64_t differing = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (differ_outright(actual, expected, i) && differing++ == 0) first = i;
  }
  if (differing > 0) {
    return {.summary = fmt::format("{} of {} elements differ{}; {}", differing, actual.size(),
                                   is_float(actual.type()) ? " in NaN or infinity" : "",
                                   difference_at(actual, expected, first))};
  }
  return is_float(actual.type()) ? compare_finite(actual, expected, tolerance) : Comparison{true, 0, "equal"};
}

}  // namespace smelt
