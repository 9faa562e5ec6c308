// The scalar operations that C++ lacks or leaves undefined. compiler/ir/expr.h says what each must do.
#pragma once

#include "kernels/device/fast_math.cuh"

namespace smelt {

template <typename T>
constexpr bool kIsFloat = static_cast<T>(0.5) != 0 && static_cast<T>(0.5) != 1;
template <typename T>
constexpr bool kIsSigned = static_cast<T>(-1) < static_cast<T>(1);

SMELT_DEVICE f32 infinity() { return float_of_bits(0x7f800000U); }
SMELT_DEVICE f32 not_a_number() { return float_of_bits(0x7fc00000U); }

template <typename T>
SMELT_DEVICE T highest() {
  if constexpr (kIsFloat<T>) {
    return infinity();
  } else {
    return static_cast<T>(~0ULL >> (64 - 8 * sizeof(T) + kIsSigned<T>));
  }
}

template <typename T>
SMELT_DEVICE T lowest() {
  if constexpr (kIsFloat<T>) {
    return -infinity();
  } else {
    return static_cast<T>(kIsSigned<T> ? ~static_cast<u64>(highest<T>()) : 0);
  }
}

template <typename T>
SMELT_DEVICE T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}
template <typename T>
SMELT_DEVICE T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
SMELT_DEVICE f32 minimum(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

SMELT_DEVICE f32 maximum(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

SMELT_DEVICE f32 exponential(f32 x) { return expf(x); }
SMELT_DEVICE f64 exponential(f64 x) { return exp(x); }
SMELT_DEVICE f32 sigmoid(f32 x) { return 1 / (1 + expf(-x)); }
SMELT_DEVICE f64 sigmoid(f64 x) { return 1 / (1 + exp(-x)); }
SMELT_DEVICE f32 round_f16(f32 x) { return widen(f16{float_to_f16(x)}); }
SMELT_DEVICE f32 round_bf16(f32 x) { return widen(bf16{float_to_bf16(x)}); }

template <typename To, typename From>
SMELT_DEVICE To saturate(From value) {
#ifdef __CUDACC__
  if constexpr (sizeof(To) == 1 && sizeof(From) == 4) {
    int word;
    if constexpr (To(-1) < 0) asm("cvt.rzi.sat.s8.f32 %0, %1;" : "=r"(word) : "f"(value));
    if constexpr (To(-1) > 0) asm("cvt.rzi.sat.u8.f32 %0, %1;" : "=r"(word) : "f"(value));
    return static_cast<To>(word);
  }
#endif
  if (value != value) return 0;
  if (value >= static_cast<From>(highest<To>())) return highest<To>();
  return value <= static_cast<From>(lowest<To>()) ? lowest<To>() : static_cast<To>(value);
}

/// `rintf(x) + zero`, wherever that does not saturate a byte. `zero` is a byte's value. Adding kShift rounds `x`, at
/// eight times the rate of rintf.
SMELT_DEVICE f32 round_and_add(f32 x, f32 zero) {
  constexpr f32 kShift = 0x1.8p23f;
#ifdef __CUDACC__
  return __fadd_rn(x, kShift) + (zero - kShift);  // Never fused with a product that gives `x`.
#else
  return (x + kShift) + (zero - kShift);
#endif
}

/// Converting a whole word has four times the rate of converting a byte, which a plain cast would choose.
SMELT_DEVICE f32 code_as_float(int code) {
#ifdef __CUDACC__
  f32 value;
  asm("cvt.rn.f32.s32 %0, %1;" : "=f"(value) : "r"(code));
  return value;
#else
  return static_cast<f32>(code);
#endif
}

/// Rounds to the nearest integer, and saturates.
template <typename Byte>
SMELT_DEVICE Byte quantise(f32 x) {
#ifdef __CUDACC__
  int word;
  if constexpr (kIsSigned<Byte>) asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(word) : "f"(x));
  if constexpr (!kIsSigned<Byte>) asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(word) : "f"(x));
  __builtin_assume(word == static_cast<Byte>(word));
  return static_cast<Byte>(word);
#else
  return saturate<Byte>(rintf(x));
#endif
}

/// Two results of `quantise`, or of `encode` for E4M3, below the low half of `above`. That is one instruction on sm_90.
template <typename Byte>
SMELT_DEVICE u32 pack_codes(f32 first, f32 second, u32 above) {
  if constexpr (kIsE4m3<Byte>) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
    u16 pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
    return above << 16 | pair;
#else
    return above << 16 | encode<Byte>(second) << 8 | encode<Byte>(first);
#endif
  } else {
#ifdef __CUDACC__
    const int low = __float2int_rn(first), high = __float2int_rn(second);
    if constexpr (kIsSigned<Byte>) asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(above) : "r"(high), "r"(low));
    if constexpr (!kIsSigned<Byte>) asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(above) : "r"(high), "r"(low));
    return above;
#else
    return above << 16 | static_cast<u8>(quantise<Byte>(second)) << 8 | static_cast<u8>(quantise<Byte>(first));
#endif
  }
}

template <typename Byte, int Lanes>
SMELT_DEVICE void store_codes(Byte* first, const f32 (&x)[Lanes]) {
  Vector<u32, Lanes / 4> words;
#pragma unroll
  for (int i = 0; i < Lanes; i += 4)
    words[i / 4] = pack_codes<Byte>(x[i], x[i + 1], pack_codes<Byte>(x[i + 2], x[i + 3], 0));
  store_vector(reinterpret_cast<u32*>(first), words);
}

// Integers wrap.
template <typename T>
SMELT_DEVICE T add(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return a + b;
  } else {
    return static_cast<T>(static_cast<u64>(a) + static_cast<u64>(b));
  }
}

template <typename T>
SMELT_DEVICE T mul(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return a * b;
  } else {
    return static_cast<T>(static_cast<u64>(a) * static_cast<u64>(b));
  }
}

template <typename T>
SMELT_DEVICE T neg(T a) {
  return static_cast<T>(0 - static_cast<u64>(a));
}
template <typename T>
SMELT_DEVICE T sub(T a, T b) {
  return add(a, neg(b));
}
template <typename T>
SMELT_DEVICE bool is_negative(T a) {
  return kIsSigned<T> && static_cast<i64>(a) < 0;
}
template <typename T>
SMELT_DEVICE bool is_minus_one(T a) {
  return kIsSigned<T> && a == static_cast<T>(-1);
}
template <typename T>
SMELT_DEVICE T abs(T a) {
  return is_negative(a) ? neg(a) : a;
}
template <typename T>
SMELT_DEVICE T div(T a, T b) {
  return b == 0 ? 0 : is_minus_one(b) ? neg(a) : static_cast<T>(a / b);
}
template <typename T>
SMELT_DEVICE T rem(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : static_cast<T>(a % b);
}
template <typename T>
SMELT_DEVICE T shift_left(T a, T b) {
  return b < 8 * sizeof(T) ? static_cast<T>(static_cast<u64>(a) << b) : 0;
}
template <typename T>
SMELT_DEVICE T shift_right(T a, T b) {
  return b < 8 * sizeof(T) ? static_cast<T>(a >> b) : 0;
}

template <typename T>
SMELT_DEVICE T pow(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && !is_minus_one(base)) return 0;
  T result = 1;
  for (u64 bits = static_cast<u64>(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
    if (bits & 1) result = mul(result, base);
  }
  return result;
}

// Index arithmetic on a dividend that may be negative.
template <typename T>
SMELT_DEVICE T quotient(T a, T divisor) {
  return a / divisor - (a % divisor < 0);
}
template <typename T>
SMELT_DEVICE T remainder(T a, T divisor) {
  return a % divisor + (a % divisor < 0 ? divisor : 0);
}

SMELT_DEVICE i64 check_index(i64 index, i64 extent, int* fault) {
  if (index >= 0 && index < extent) return index;
  *fault = 1;
  return 0;
}

}  // namespace smelt
