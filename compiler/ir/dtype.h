#pragma once

#include <cstdint>
#include <string_view>

namespace smelt {

/// Element types. The numbers are those of the C API, so a new type goes at the end, here and in kTypeTraits.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, E4M3, E5M2 };

struct TypeTraits {
  enum class Kind : uint8_t { Bool, Signed, Unsigned, Float, Fp8 };

  std::string_view name;
  Kind kind;
  int64_t bits;  ///< That an element takes in memory. A Bool takes a byte, which is 0 or 1.
};

inline constexpr TypeTraits kTypeTraits[] = {
    {"bool", TypeTraits::Kind::Bool, 8},     {"i8", TypeTraits::Kind::Signed, 8},
    {"i16", TypeTraits::Kind::Signed, 16},   {"i32", TypeTraits::Kind::Signed, 32},
    {"i64", TypeTraits::Kind::Signed, 64},   {"u8", TypeTraits::Kind::Unsigned, 8},
    {"u16", TypeTraits::Kind::Unsigned, 16}, {"u32", TypeTraits::Kind::Unsigned, 32},
    {"u64", TypeTraits::Kind::Unsigned, 64}, {"f16", TypeTraits::Kind::Float, 16},
    {"bf16", TypeTraits::Kind::Float, 16},   {"f32", TypeTraits::Kind::Float, 32},
    {"f64", TypeTraits::Kind::Float, 64},    {"e4m3", TypeTraits::Kind::Fp8, 8},
    {"e5m2", TypeTraits::Kind::Fp8, 8},
};

constexpr const TypeTraits& traits_of(DType type) { return kTypeTraits[static_cast<size_t>(type)]; }
constexpr std::string_view name_of(DType type) { return traits_of(type).name; }
constexpr int64_t bits_of(DType type) { return traits_of(type).bits; }
/// The whole bytes that hold `count` elements side by side.
constexpr int64_t size_of(DType type, int64_t count = 1) {
  return count / 8 * bits_of(type) + (count % 8 * bits_of(type) + 7) / 8;
}

constexpr bool is_float(DType type) { return traits_of(type).kind == TypeTraits::Kind::Float; }
constexpr bool is_half(DType type) { return is_float(type) && bits_of(type) == 16; }
/// An 8-bit float is a code, as a quantised integer is, and does not count as a float. It can only be moved, cast to
/// and from F32, and multiplied in a Conv or MatMul. Where it is held as an integer, that is its bits.
constexpr bool is_fp8(DType type) { return traits_of(type).kind == TypeTraits::Kind::Fp8; }
constexpr bool is_unsigned(DType type) { return traits_of(type).kind == TypeTraits::Kind::Unsigned; }
constexpr bool is_integer(DType type) { return traits_of(type).kind == TypeTraits::Kind::Signed || is_unsigned(type); }

/// F16 and BF16 only describe storage: their arithmetic is done in F32.
constexpr DType compute_type(DType stored) { return is_half(stored) ? DType::F32 : stored; }

/// Conversions between float and the bits of the 16-bit types. Narrowing rounds to nearest even.
float f16_to_float(uint16_t bits);
float bf16_to_float(uint16_t bits);
uint16_t float_to_f16(float value);
uint16_t float_to_bf16(float value);
float fp8_to_float(int64_t bits, DType type);

/// `value` as an integer or Bool type holds it: wrapped to the type's width, then extended by its sign.
int64_t wrap_integer(int64_t value, DType type);

/// Float to integer as Op::Cast defines it: towards zero, saturating, and NaN gives 0. A U64 comes as its bits.
/// So does an 8-bit float, which is the nearest finite one, or NaN.
int64_t saturate_to_integer(double value, DType type);

}  // namespace smelt
