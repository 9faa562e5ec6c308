#include <gmock/gmock.h>

#include <cstring>

#include "runtime/executable/lengths/floats.h"
#include "runtime/lengths/arithmetic.h"

namespace smelt::runtime {
namespace {

TEST(Formulas, IntegersWrapAndNeverTrap) {
  EXPECT_EQ(arithmetic::add<int32_t>(INT32_MAX, 1), INT32_MIN);
  EXPECT_EQ(arithmetic::div<int64_t>(INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(arithmetic::div<int64_t>(7, 0), 0);
  EXPECT_EQ(arithmetic::div<int64_t>(-7, 2), -3);
  EXPECT_EQ(arithmetic::rem<int64_t>(-7, 2), -1);
  EXPECT_EQ(arithmetic::rem<int64_t>(7, 0), 0);
  EXPECT_EQ(arithmetic::rem<int64_t>(INT64_MIN, -1), 0);
  EXPECT_EQ(arithmetic::abs<int8_t>(-5), 5);
  EXPECT_EQ(arithmetic::quotient(-7, 2), -4);
  EXPECT_EQ(arithmetic::remainder(-7, 2), 1);
}

TEST(Formulas, FloatsRoundToEvenAndSaturate) {
  EXPECT_EQ(arithmetic::round(2.5F), 2);
  EXPECT_EQ(arithmetic::round(-3.5), -4);
  EXPECT_EQ(arithmetic::round(2.6), 3);
  EXPECT_EQ(arithmetic::cast<int64_t>(1e30F), INT64_MAX);
  EXPECT_EQ(arithmetic::cast<uint8_t>(-3.0), 0);
  EXPECT_EQ(arithmetic::cast<int32_t>(NAN), 0);
  EXPECT_TRUE(std::isnan(arithmetic::min(1.0F, NAN)) && std::isnan(arithmetic::max(NAN, 1.0F)));
}

uint16_t narrowed(float value, ElementType type) {
  Array array{ElementType::F32, {}, std::string(reinterpret_cast<const char*>(&value), sizeof value)};
  convert_floats(array, type);
  uint16_t bits = 0;
  std::memcpy(&bits, array.bytes.data(), sizeof bits);
  return bits;
}

TEST(StateFiles, FloatsNarrowToTheNearestEven) {
  EXPECT_EQ(narrowed(-0.0F, ElementType::F16), 0x8000);
  EXPECT_EQ(narrowed(1 + 0x1p-11F, ElementType::F16), 0x3c00);
  EXPECT_EQ(narrowed(1 + 0x3p-11F, ElementType::F16), 0x3c02);
  EXPECT_EQ(narrowed(0x1p-24F, ElementType::F16), 1);
  EXPECT_EQ(narrowed(65519, ElementType::F16), 0x7bff);
  EXPECT_EQ(narrowed(65520, ElementType::F16), 0x7c00);
  EXPECT_EQ(narrowed(-INFINITY, ElementType::F16), 0xfc00);
  EXPECT_EQ(narrowed(NAN, ElementType::BF16), 0x7fc0);
  EXPECT_EQ(narrowed(-1.999F, ElementType::BF16), 0xc000);
}

}  // namespace
}  // namespace smelt::runtime
