// What generated formulas compute with. As in kernels, integers wrap and nothing traps.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace smelt::runtime::arithmetic {

template <typename T>
constexpr bool kIsFloat = std::is_floating_point_v<T>;
/// A type in which the sums and products of T cannot overflow.
template <typename T>
using Wrapping = std::conditional_t<kIsFloat<T>, T, uint64_t>;

template <typename T>
T add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <typename T>
T sub(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <typename T>
T mul(T a, T b) {
  // Volatile, so that it is rounded before any sum that follows.
  const volatile Wrapping<T> product = static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b);
  return static_cast<T>(product);
}

template <typename T>
T neg(T a) {
  return static_cast<T>(-static_cast<Wrapping<T>>(a));
}

template <typename T>
T abs(T a) {
  if constexpr (kIsFloat<T>) return std::fabs(a);
  return a > 0 ? a : std::is_signed_v<T> ? neg(a) : a;
}

template <typename T>
T div(T a, T b) {
  if constexpr (!kIsFloat<T>) {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return neg(a);
  }
  return static_cast<T>(a / b);
}

template <typename T>
T rem(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return std::fmod(a, b);
  } else {
    return sub(a, mul(div(a, b), b)) * static_cast<T>(b != 0);
  }
}

template <typename T>
T min(T a, T b) {
  return a < b || std::isnan(static_cast<double>(a)) ? a : b;
}

template <typename T>
T max(T a, T b) {
  return a > b || std::isnan(static_cast<double>(a)) ? a : b;
}

/// Rounded down.
inline int64_t quotient(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
inline int64_t remainder(int64_t a, int64_t b) { return a - b * quotient(a, b); }

/// Halves go to the even neighbour, whatever the caller's rounding mode is.
template <typename T>
T round(T a) {
  return std::fabs(a - std::trunc(a)) == T{0.5} ? 2 * std::round(a / 2) : std::round(a);
}

/// A float saturates on its way to an integer, and NaN gives 0.
template <typename To, typename From>
To cast(From a) {
  if constexpr (kIsFloat<From> && !kIsFloat<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(a)) return 0;
    if (a <= static_cast<From>(Limits::min())) return Limits::min();
    if (a >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(a);
}

}  // namespace smelt::runtime::arithmetic
