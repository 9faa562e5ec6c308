#include "runtime/executable/lengths/floats.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace smelt::runtime {
namespace {

/// A binary format of IEEE 754.
struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  uint64_t unit() const { return uint64_t{1} << fraction_bits; }
  uint64_t infinity() const { return sign() - unit(); }

  double decode(uint64_t bits) const {
    const uint64_t magnitude = bits & (sign() - 1);
    const int exponent = static_cast<int>(magnitude >> fraction_bits);
    const uint64_t significand = magnitude % unit() + (exponent > 0 ? unit() : 0);
    double value = std::ldexp(static_cast<double>(significand), std::max(exponent, 1) - bias() - fraction_bits);
    if (magnitude >= infinity()) value = magnitude == infinity() ? HUGE_VAL : NAN;
    return (bits & sign()) != 0 ? -value : value;
  }

  uint64_t encode(double value) const {
    const uint64_t sign_bit = std::signbit(value) ? sign() : 0;
    if (std::isnan(value)) return infinity() | unit() / 2;
    const int exponent = std::max(std::ilogb(value), 1 - bias());
    if (exponent > bias()) return sign_bit | infinity();
    // The leading 1, and any carry from rounding, go into the exponent.
    const auto significand = static_cast<uint64_t>(std::rint(std::ldexp(std::fabs(value), fraction_bits - exponent)));
    return sign_bit | (static_cast<uint64_t>(exponent + bias() - 1) * unit() + significand);
  }
};

/// From ElementType::F16 on.
constexpr FloatFormat kFloatFormats[] = {{5, 10}, {8, 7}, {8, 23}, {11, 52}};

const FloatFormat* format_of(ElementType type) {
  if (type < ElementType::F16 || type > ElementType::F64) return nullptr;
  return &kFloatFormats[static_cast<int>(type) - static_cast<int>(ElementType::F16)];
}

}  // namespace

void convert_floats(Array& array, ElementType type) {
  const FloatFormat* from = format_of(array.type);
  const FloatFormat* to = format_of(type);
  if (from == nullptr || to == nullptr || from == to) return;
  const size_t from_size = traits_of(array.type).size;
  const size_t to_size = traits_of(type).size;
  const size_t count = array.bytes.size() / from_size;
  std::string bytes(count * to_size, '\0');
  for (size_t at = 0; at < count; ++at) {
    uint64_t bits = 0;
    std::memcpy(&bits, &array.bytes[at * from_size], from_size);
    bits = to->encode(from->decode(bits));
    std::memcpy(&bytes[at * to_size], &bits, to_size);
  }
  array.type = type;
  array.bytes = std::move(bytes);
}

}  // namespace smelt::runtime
