#include "compiler/ir/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace smelt {
namespace {

struct Fp8Format {
  int fraction_bits;
  int least_exponent;  ///< Of a normal number.
  double largest;
};

Fp8Format format_of(DType type) { return type == DType::E4M3 ? Fp8Format{3, -6, 448} : Fp8Format{2, -14, 57344}; }

int64_t to_fp8(double value, DType type) {
  const auto [fraction_bits, least_exponent, largest] = format_of(type);
  const int64_t sign = std::signbit(value) ? -128 : 0;
  if (std::isnan(value)) return sign | 0x7f;
  const double magnitude = std::min(std::abs(value), largest);
  const int exponent = std::max(std::ilogb(magnitude), least_exponent);
  const auto steps = static_cast<int64_t>(std::nearbyint(std::ldexp(magnitude, fraction_bits - exponent)));
  return sign | ((int64_t{exponent - least_exponent} << fraction_bits) + steps);
}

}  // namespace

float fp8_to_float(int64_t bits, DType type) {
  if (type == DType::E5M2) return f16_to_float(static_cast<uint16_t>(bits << 8));
  if ((bits & 0x7f) == 0x7f) return NAN;
  return 256 * f16_to_float(static_cast<uint16_t>((bits & 0x80) << 8 | (bits & 0x7f) << 7));
}

float f16_to_float(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | magnitude | 0x7f800000U);
  if ((bits & 0x7c00U) == 0) return static_cast<float>(bits & 0x3ffU) * (sign != 0 ? -0x1p-24F : 0x1p-24F);
  return std::bit_cast<float>(sign | (magnitude + (112U << 23)));
}

float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

uint16_t float_to_f16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00U;
  if (magnitude >= 65520.0F) return sign | 0x7c00U;
  // Floats from 0.5 to 1 are 2^-24 apart, as F16's subnormals are, so the addition does the rounding.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7ffU);
  const uint32_t rebased = std::bit_cast<uint32_t>(magnitude) - (112U << 23);
  return sign | ((rebased + 0xfffU + ((rebased >> 13) & 1U)) >> 13);
}

uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40U;
  return (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
}

int64_t wrap_integer(int64_t value, DType type) {
  if (type == DType::Bool) return value != 0 ? 1 : 0;
  const int64_t unused_bits = 64 - bits_of(type);
  const uint64_t top = static_cast<uint64_t>(value) << unused_bits;
  return is_unsigned(type) ? static_cast<int64_t>(top >> unused_bits) : static_cast<int64_t>(top) >> unused_bits;
}

int64_t saturate_to_integer(double value, DType type) {
  if (type == DType::Bool) return value != 0 ? 1 : 0;
  if (is_fp8(type)) return to_fp8(value, type);
  if (std::isnan(value)) return 0;
  const int value_bits = static_cast<int>(bits_of(type)) - (is_unsigned(type) ? 0 : 1);
  const double limit = std::ldexp(1.0, value_bits);
  if (value >= limit) return static_cast<int64_t>(~uint64_t{0} >> (64 - value_bits));
  if (is_unsigned(type)) return static_cast<int64_t>(static_cast<uint64_t>(std::max(value, 0.0)));
  return static_cast<int64_t>(std::max(value, -limit));
}

}  // namespace smelt
