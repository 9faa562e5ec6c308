// What every native kernel uses: storage types, vector accesses and the thread's place in the grid.
// It includes nothing, so that NVRTC needs no headers. To run kernels on the CPU, include host.h first.
#pragma once

#ifdef __CUDACC__
#define SMELT_KERNEL(threads) __global__ void __launch_bounds__(threads)
/// For a kernel whose registers must leave room for `blocks` blocks on a multiprocessor.
#define SMELT_KERNEL_FITTING(threads, blocks) __global__ void __launch_bounds__(threads, blocks)
#define SMELT_DEVICE __device__ __forceinline__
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
/// A bool in memory. Any byte but 0 is true.
struct flag {
  u8 bits;
};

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

/// Lets the next step start, once every thread has called this or ended.
SMELT_DEVICE void admit_next_step() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// A kernel may be launched while the step before it still runs. It touches nothing but weights before this call.
SMELT_DEVICE void wait_for_inputs() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  admit_next_step();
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

/// Rounds to a 16-bit type two at a time.
template <typename T, int Lanes>
SMELT_DEVICE void store_narrowed(T* first, const f32 (&values)[Lanes]) {
  store_vector(reinterpret_cast<u32*>(first), pack_pairs<T>(values));
}

/// A tensor whose element strides are known at compile time.
template <typename T, i64... Strides>
struct Strided {
  T* first;

  template <typename... Index>
  SMELT_DEVICE T& operator()(Index... index) const {
    return first[(0 + ... + (index * Strides))];
  }
};

}  // namespace smelt
