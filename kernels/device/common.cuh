// What every kernel uses: storage types, vector accesses and the thread's place in the grid.
// It includes nothing, so that NVRTC needs no headers. To run kernels on the CPU, include kernels/emulator.h first.
#pragma once

#ifdef __CUDACC__
// The arguments are those of __launch_bounds__. The tuner finds a kernel by its plain name.
#ifdef __CUDACC_RTC__
#define SMELT_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#else
#define SMELT_KERNEL(...) __global__ void __launch_bounds__(__VA_ARGS__)
#endif
#define SMELT_DEVICE __device__ __forceinline__
#define SMELT_CONSTEXPR __host__ __device__ constexpr
#define SMELT_SHARED __shared__
#endif

namespace smelt {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
/// 8-bit floats, as their bits.
enum e4m3 : u8 {};
enum e5m2 : u8 {};
/// A bool in memory. Any byte but 0 is true.
struct flag {
  u8 bits;
};

/// A constant as a type, by which to choose an overload or to hand it to a lambda.
template <int Value>
struct Number {
  static constexpr int kValue = Value;
};

template <bool Condition, typename Then, typename Otherwise>
struct Conditional {
  using Type = Then;
};
template <typename Then, typename Otherwise>
struct Conditional<false, Then, Otherwise> {
  using Type = Otherwise;
};
template <bool Condition, typename Then, typename Otherwise>
using If = typename Conditional<Condition, Then, Otherwise>::Type;

/// The narrower integer type that holds `Largest`.
template <i64 Largest>
using IndexUpTo = If<(Largest > 0x7fffffff), i64, int>;

SMELT_CONSTEXPR i64 ceil_div(i64 count, i64 divisor) { return (count + divisor - 1) / divisor; }

#ifdef __CUDACC__
// Knowing that these are not negative spares every division a correction.
SMELT_DEVICE int thread_in_block() {
  const int thread = threadIdx.x;
  __builtin_assume(thread >= 0 && thread < 1024);
  return thread;
}
SMELT_DEVICE int block_in_grid() {
  const int block = blockIdx.x;
  __builtin_assume(block >= 0);
  return block;
}
SMELT_DEVICE void sync_block() { __syncthreads(); }
SMELT_DEVICE void sync_warp() { __syncwarp(); }
SMELT_DEVICE u32 shuffle_xor(u32 word, int mask) { return __shfl_xor_sync(0xffffffffU, word, mask); }
/// A bit for each lane of the warp.
SMELT_DEVICE u32 ballot(bool holds) { return __ballot_sync(0xffffffffU, holds); }
/// It is a barrier too.
SMELT_DEVICE bool any_in_block(bool holds) { return __syncthreads_or(holds) != 0; }
SMELT_DEVICE int count_bits(u32 word) { return __popc(word); }
SMELT_DEVICE void atomic_max(i32& stored, i32 value) { atomicMax(&stored, value); }
SMELT_DEVICE f32 float_of_bits(u32 bits) { return __uint_as_float(bits); }
SMELT_DEVICE u32 bits_of_float(f32 value) { return __float_as_uint(value); }

SMELT_DEVICE f32 f16_to_float(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

SMELT_DEVICE u16 float_to_f16(f32 value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

SMELT_DEVICE int warp_in_block() { return thread_in_block() / 32; }
SMELT_DEVICE int lane_in_warp() { return thread_in_block() % 32; }
SMELT_DEVICE f32 shuffle_xor(f32 value, int mask) { return float_of_bits(shuffle_xor(bits_of_float(value), mask)); }

/// Programmatic dependent launch, from sm_90 on: the next kernel may start once every thread has called this or ended.
SMELT_DEVICE void launch_dependents() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// So a kernel may start while the one before it still runs. It touches nothing but weights and lengths before this
/// call.
SMELT_DEVICE void wait_for_inputs() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  launch_dependents();
}

/// Starts bringing an address into the L2 cache. Four neighbouring threads must name the same 64 bytes.
SMELT_DEVICE void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  if (thread_in_block() % 4 == 0) asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

SMELT_DEVICE u16 float_to_bf16(f32 value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const u32 bits = bits_of_float(value);
  return value != value ? 0x7fff : (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
#endif
}

/// From a storage type to the type that is computed in, and back.
template <typename T>
SMELT_DEVICE T widen(T value) {
  return value;
}
SMELT_DEVICE f32 widen(f16 value) { return f16_to_float(value.bits); }
SMELT_DEVICE f32 widen(bf16 value) { return float_of_bits(static_cast<u32>(value.bits) << 16); }
SMELT_DEVICE bool widen(flag value) { return value.bits != 0; }

template <typename T, typename Computed>
SMELT_DEVICE void assign(T& stored, Computed value) {
  stored = static_cast<T>(value);
}
SMELT_DEVICE void assign(f16& stored, f32 value) { stored.bits = float_to_f16(value); }
SMELT_DEVICE void assign(bf16& stored, f32 value) { stored.bits = float_to_bf16(value); }
SMELT_DEVICE void assign(flag& stored, bool value) { stored.bits = value; }

template <typename T>
constexpr bool kIsBf16 = false;
template <>
inline constexpr bool kIsBf16<bf16> = true;

SMELT_DEVICE f32 decode(e5m2 code) { return f16_to_float(code << 8); }
SMELT_DEVICE f32 decode(e4m3 code) {
  return f16_to_float((code & 0x7f) == 0x7f ? 0x7fff : (code & 0x80) << 8 | (code & 0x7f) << 7) * 256;
}

template <typename T>
constexpr bool kIsE4m3 = false;
template <>
inline constexpr bool kIsE4m3<e4m3> = true;

/// The nearest finite 8-bit float, or NaN.
template <typename T>
SMELT_DEVICE T encode(f32 value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  u16 pair;
  if constexpr (kIsE4m3<T>) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  if constexpr (!kIsE4m3<T>) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return T(pair & 0xff);
#else
  constexpr u32 kDropped = kIsE4m3<T> ? 20 : 21, kLeastNormal = (kIsE4m3<T> ? 127 - 6 : 127 - 14) << 23;
  constexpr u32 kLargest = kIsE4m3<T> ? 0x43e00000 : 0x47600000;
  const u32 sign = bits_of_float(value) >> 24 & 0x80, bits = bits_of_float(value) & 0x7fffffff;
  if (value != value) return T(sign | 0x7f);
  // The last place of this sum is that of a subnormal, so the addition does the rounding.
  if (bits < kLeastNormal)
    return T(sign | (bits_of_float(float_of_bits(bits) + float_of_bits(kLeastNormal + (kDropped << 23))) & 0xf));
  const u32 rebased = (bits < kLargest ? bits : kLargest) - kLeastNormal + (1 << 23);
  return T(sign | (rebased + (1 << (kDropped - 1)) - 1 + (rebased >> kDropped & 1)) >> kDropped);
#endif
}

/// Two values of a 16-bit type in one word.
template <typename T>
SMELT_DEVICE u32 pack_pair(f32 first, f32 second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  u32 word;
  if constexpr (kIsBf16<T>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  if constexpr (!kIsBf16<T>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  return word;
#else
  T pair[2];
  assign(pair[0], first);
  assign(pair[1], second);
  return pair[0].bits | u32{pair[1].bits} << 16;
#endif
}

template <typename T>
SMELT_DEVICE f32 half_of(u32 word, int half) {
  return widen(T{static_cast<u16>(word >> 16 * half)});
}

/// Adjacent elements that move in one access.
template <typename T, int Lanes>
struct alignas(sizeof(T) * Lanes < 16 ? sizeof(T) * Lanes : 16) Vector {
  T lanes[Lanes];

  SMELT_DEVICE T& operator[](int lane) { return lanes[lane]; }
  SMELT_DEVICE const T& operator[](int lane) const { return lanes[lane]; }
};

template <int Lanes, typename T>
SMELT_DEVICE Vector<T, Lanes> load_vector(const T* first) {
  return *reinterpret_cast<const Vector<T, Lanes>*>(first);
}

template <int Lanes, typename T>
SMELT_DEVICE void store_vector(T* first, Vector<T, Lanes> vector) {
  *reinterpret_cast<Vector<T, Lanes>*>(first) = vector;
}

template <typename T, int Lanes>
SMELT_DEVICE Vector<u32, Lanes / 2> pack_pairs(const f32 (&values)[Lanes]) {
  Vector<u32, Lanes / 2> words;
#pragma unroll
  for (int i = 0; i < Lanes / 2; ++i) words[i] = pack_pair<T>(values[2 * i], values[2 * i + 1]);
  return words;
}

template <typename T, int Pairs>
SMELT_DEVICE void unpack_pairs(Vector<u32, Pairs> words, f32* values) {
#pragma unroll
  for (int i = 0; i < 2 * Pairs; ++i) values[i] = half_of<T>(words[i / 2], i % 2);
}

/// Rounds to a 16-bit type two at a time.
template <typename T, int Lanes>
SMELT_DEVICE void store_narrowed(T* first, const f32 (&values)[Lanes]) {
  store_vector(reinterpret_cast<u32*>(first), pack_pairs<T>(values));
}

/// A tensor whose element strides are known at compile time.
template <typename T, i64... Strides>
struct Strided {
  T* first;

  SMELT_CONSTEXPR static i64 stride(int axis) {
    const i64 strides[] = {Strides...};
    return strides[axis];
  }

  template <typename... Index>
  SMELT_DEVICE T& operator()(Index... index) const {
    return first[(0 + ... + (index * Strides))];
  }
};

}  // namespace smelt
