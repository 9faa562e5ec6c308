#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

// clang-format off
#include "kernels/emulator.h"
#include "kernels/device/scalar.cuh"
// clang-format on

namespace smelt {
namespace {

/// Each tie within twice a byte's range, with its neighbours; values in every binade; infinity and NaN.
std::vector<float> samples() {
  std::vector<float> values{std::numeric_limits<float>::quiet_NaN()};
  for (int half = -1024; half <= 1024; ++half) {
    const float x = static_cast<float>(half) / 2;
    values.insert(values.end(), {std::nextafter(x, -infinity()), x, std::nextafter(x, infinity())});
  }
  for (unsigned bits = 0; bits <= 0x7f800000U; bits += 0x100000U)
    values.insert(values.end(), {float_of_bits(bits), -float_of_bits(bits)});
  return values;
}

template <typename Byte>
void expect_as_defined() {
  const std::vector<float> values = samples();
  for (int step = 0; step < 256; ++step) {
    const float zero = static_cast<float>(lowest<Byte>()) + static_cast<float>(step);
    for (const float x : values)
      ASSERT_EQ(quantise<Byte>(round_and_add(x, zero)), saturate<Byte>(std::nearbyint(x) + zero)) << x << " + " << zero;
  }
}

TEST(Quantise, RoundsTiesToEvenBeforeItAddsTheZeroPointAndSaturates) {
  expect_as_defined<u8>();
  expect_as_defined<i8>();
}

}  // namespace
}  // namespace smelt
