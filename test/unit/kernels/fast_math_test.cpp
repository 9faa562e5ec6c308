#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

// clang-format off
#include "kernels/emulator.h"
#include "kernels/device/fast_math.cuh"
// clang-format on

namespace smelt {
namespace {

/// Both signs of 0, infinity and 64 values in every normal binade.
std::vector<float> samples() {
  std::vector<float> values;
  for (unsigned bits = 0; bits <= 0x7f800000U; bits += bits == 0 ? 0x800000U : 0x20000U) {
    values.insert(values.end(), {float_of_bits(bits), -float_of_bits(bits)});
  }
  return values;
}

void expect_close(float (*fast)(float), double (*exact)(double), double relative, double absolute) {
  EXPECT_TRUE(std::isnan(fast(std::numeric_limits<float>::quiet_NaN())));
  for (const float x : samples()) {
    const auto expected = static_cast<float>(exact(x));
    if (fast(x) != expected) {
      ASSERT_NEAR(fast(x), expected, std::max(relative * std::abs(expected), absolute)) << x;
    }
  }
}

TEST(FastMath, Exp) {
  expect_close(fast::exp, [](double x) { return std::exp(x); }, 1e-5, 1e-44);
}

TEST(FastMath, Sigmoid) {
  expect_close(fast::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 1e-5, 2e-38);
}

TEST(FastMath, Tanh) {
  expect_close(fast::tanh, [](double x) { return std::tanh(x); }, 4e-5, 0);
}

TEST(FastMath, ErfPlusOne) {
  expect_close([](float x) { return fast::erf(x) + 1; }, [](double x) { return std::erfc(-x); }, 7e-5, 2e-7);
}

}  // namespace
}  // namespace smelt
