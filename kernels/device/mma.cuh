// A warp's matrix products on the tensor cores: ldmatrix and mma.sync. fp16 needs sm_75; bf16 and TF32 need sm_80,
// and E4M3 sm_89.
//
// Lane l holds these elements of a 16 x 16 Fragment, two to a word, with g = l / 4 and c = 2 * (l % 4):
//
//                 column c, c + 1    column c + 8, c + 9
//     row g          word 0               word 2
//     row g + 8      word 1               word 3
//
// Accumulators lie the same way, as eight floats for every 16 columns, so one product's result can be the next one's A.
// In TF32 a word is one element: a Fragment is 16 x 8, with the columns l % 4 and l % 4 + 4.
// With 8-bit types it is four, and a Fragment is 16 x 32.
#pragma once

#include "kernels/device/tile.cuh"

namespace smelt {

template <typename T>
constexpr bool kIsInt8 = sizeof(T) == 1 && !kIsE4m3<T>;
/// What multiplies a T, and what their products are summed in.
template <typename T>
using WeightOf = If<kIsInt8<T>, i8, T>;
template <typename T>
using SumOf = If<kIsInt8<T>, i32, f32>;

/// Outside the accumulators, a float carries the bits of an integer sum.
SMELT_DEVICE void copy_bits(f32& to, f32 from) { to = from; }
SMELT_DEVICE void copy_bits(f32& to, i32 from) { to = float_of_bits(from); }
SMELT_DEVICE void copy_bits(i32& to, f32 from) { to = static_cast<i32>(bits_of_float(from)); }
template <typename To, typename From>
SMELT_DEVICE void copy_bits(To* run, const From* from) {
#pragma unroll
  for (int lane = 0; lane < 8; ++lane) copy_bits(run[lane], from[lane]);
}
template <typename T>
SMELT_DEVICE f32 add_sums(f32 a, f32 b) {
  return kIsInt8<T> ? float_of_bits(bits_of_float(a) + bits_of_float(b)) : a + b;
}

struct Fragment {
  u32 words[4];
};

/// Which column of the result to put in row `row` of a B tile, so that a thread's four pairs of accumulators in every
/// 32 columns are a run: eight adjacent columns, which it stores in one access.
SMELT_DEVICE int permuted_column(int row) { return (row & ~31) | (row & 6) << 2 | (row & 24) >> 2 | (row & 1); }

/// A thread's share of a warp's 16 x `Columns` results. It has two rows, `half` 0 and 1, and with permuted columns the
/// runs 4 * run + l % 4 of each.
template <int Columns, typename Sum = f32>
struct Accumulators {
  static constexpr int kRuns = Columns / 32;

  Sum values[Columns / 2];

  SMELT_DEVICE Sum& at(int half, int run, int lane) { return values[16 * run + lane / 2 * 4 + 2 * half + lane % 2]; }

  SMELT_DEVICE void get(int half, int run, f32* x) {
#pragma unroll
    for (int lane = 0; lane < 8; ++lane) copy_bits(x[lane], at(half, run, lane));
  }

  SMELT_DEVICE void set_both_rows(int run, const f32* x) {
#pragma unroll
    for (int i = 0; i < 16; ++i) copy_bits(at(i / 8, run, i % 8), x[i % 8]);
  }
};

#ifdef __CUDACC__

/// The bits of the nearest TF32 number. The tensor cores would truncate a float instead.
SMELT_DEVICE u32 round_to_tf32(f32 value) {
  u32 word;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
  return word;
}

// clang-format off
#define SMELT_ACCUMULATORS_4(c, i) c(d[i]), c(d[(i) + 1]), c(d[(i) + 2]), c(d[(i) + 3])
#define SMELT_FRAGMENT(constraint, f) \
  constraint(f.words[0]), constraint(f.words[1]), constraint(f.words[2]), constraint(f.words[3])
#define SMELT_LDMATRIX(form)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : SMELT_FRAGMENT("=r", f) : "r"(row) : "memory")
#define SMELT_MMA(k, types)                                                               \
  asm("mma.sync.aligned.m16n8" k ".row.col.f32" types ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}," \
      " {%0, %1, %2, %3};" : SMELT_ACCUMULATORS_4("+f", 0) : SMELT_FRAGMENT("r", a), "r"(b0), "r"(b1))
#define SMELT_MMA_K8(types)                                                               \
  asm("mma.sync.aligned.m16n8k8.row.col.f32" types ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : SMELT_ACCUMULATORS_4("+f", 0) : "r"(a0), "r"(a1), "r"(b))
#define SMELT_MMA_BYTES(type)                                                             \
  asm("mma.sync.aligned.m16n8k32.row.col.s32" type ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}," \
      " {%0, %1, %2, %3};" : SMELT_ACCUMULATORS_4("+r", 0) : SMELT_FRAGMENT("r", a), "r"(b0), "r"(b1))
#define SMELT_MMA_M8(type)                                                                \
  asm("mma.sync.aligned.m8n8k16.row.col.s32" type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1]) : "r"(a.words[i]), "r"(i < 2 ? b0 : b1))
// clang-format on

/// Four 8 x 8 matrices, a word of each. Lane `8 * i + j` names row j of matrix i.
template <bool Transposed = false>
SMELT_DEVICE Fragment ldmatrix(SharedAddress row) {
  Fragment f;
  if constexpr (Transposed) SMELT_LDMATRIX(".trans");
  if constexpr (!Transposed) SMELT_LDMATRIX("");
  return f;
}

/// As `mma`, for half of K and 16-bit types: `a0` and `a1` are the first two words of a Fragment.
template <typename T>
SMELT_DEVICE void mma_k8(f32* d, u32 a0, u32 a1, u32 b) {
  if constexpr (kIsBf16<T>) SMELT_MMA_K8(".bf16.bf16");
  if constexpr (!kIsBf16<T>) SMELT_MMA_K8(".f16.f16");
}

/// Adds the product of `a` and eight columns of B to four accumulators. Lane l has column l / 4 of B.
template <typename T>
SMELT_DEVICE void mma(f32* d, const Fragment& a, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsE4m3<T>) SMELT_MMA("k32", ".e4m3.e4m3");
  if constexpr (sizeof(T) == 4) SMELT_MMA("k8", ".tf32.tf32");
  if constexpr (kIsBf16<T>) SMELT_MMA("k16", ".bf16.bf16");
  if constexpr (sizeof(T) == 2 && !kIsBf16<T>) SMELT_MMA("k16", ".f16.f16");
#else
  mma_k8<T>(d, a.words[0], a.words[1], b0);
  mma_k8<T>(d, a.words[2], a.words[3], b1);
#endif
}

template <typename T>
SMELT_DEVICE void mma(i32* d, const Fragment& a, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (T(-1) < 0) SMELT_MMA_BYTES(".s8");
  if constexpr (T(-1) > 0) SMELT_MMA_BYTES(".u8");
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (T(-1) < 0) SMELT_MMA_M8(".s8");
    if constexpr (T(-1) > 0) SMELT_MMA_M8(".u8");
  }
#endif
}

#else  // In the emulator the lanes trade their registers, so that each instruction does as PTX defines it.

inline u32 round_to_tf32(f32 value) { return value == value ? (bits_of_float(value) + 0x1000) & ~0x1fffU : 0x7fffe000; }

template <bool Transposed = false>
Fragment ldmatrix(SharedAddress row) {
  const SharedAddress* rows = emulator::of_all_lanes(row);
  const int g = lane_in_warp() / 4, c = lane_in_warp() % 4 * 2;
  Fragment f{};
  for (int i = 0; i < 8; ++i) {
    const u16* line = shared_pointer<u16>(rows[i / 2 * 8 + (Transposed ? c + i % 2 : g)]);
    f.words[i / 2] |= u32{line[Transposed ? g : c + i % 2]} << i % 2 * 16;
  }
  return f;
}

namespace emulator {

/// The elements of some words, as the tensor cores read them.
template <typename T, int Count>
struct Operands {
  static constexpr int kPerWord = 4 / sizeof(T);

  f32 elements[Count][kPerWord];

  /// Those after a Fragment's four are weights.
  static Operands of(const u32* words) {
    Operands operands;
    for (int i = 0; i < Count * kPerWord; ++i) {
      if constexpr (kPerWord == 1) operands.elements[i][0] = float_of_bits(words[i] & ~0x1fffU);
      if constexpr (kPerWord == 2) operands.elements[i / 2][i % 2] = half_of<T>(words[i / 2], i % 2);
      if constexpr (kPerWord == 4) {
        const u32 byte = words[i / 4] >> i % 4 * 8;
        operands.elements[i / 4][i % 4] = kIsE4m3<T> ? decode(e4m3(byte & 0xff))
                                          : i < 16   ? f32(static_cast<T>(byte & 0xff))
                                                     : f32(static_cast<i8>(byte));
      }
    }
    return operands;
  }

  /// Element k of the row or column that four lanes hold, in the word `low` for the first half of K and else `high`.
  static f32 along_k(const Operands* quad, int k, int low, int high) {
    return quad[k / kPerWord % 4].elements[k < 4 * kPerWord ? low : high][k % kPerWord];
  }
};

inline void add_to(f32& sum, f32 product) { sum += product; }
inline void add_to(i32& sum, f32 product) { sum = static_cast<i32>(static_cast<u32>(sum) + static_cast<i32>(product)); }

/// Adds to the accumulators of some columns, given the elements of A as a(half, k) and those of B as b(k, column).
template <typename T, typename A, typename B>
void multiply(SumOf<T>* d, int columns, A a, B b) {
  const int c = lane_in_warp() % 4 * 2;
  for (int k = 0; k < 32 / int{sizeof(T)}; ++k) {
    const f32 upper = a(0, k), lower = a(1, k);
    for (int i = 0; i < columns / 4; ++i) {
      const f32 factor = b(k, i / 2 * 8 + c + i % 2);
      add_to(d[i / 2 * 4 + i % 2], upper * factor);
      add_to(d[i / 2 * 4 + i % 2 + 2], lower * factor);
    }
  }
}

}  // namespace emulator

template <typename T>
void mma(SumOf<T>* d, const Fragment& a, u32 b0, u32 b1) {
  using Operands = emulator::Operands<T, 6>;
  const u32 words[] = {a.words[0], a.words[1], a.words[2], a.words[3], b0, b1};
  const Operands* lanes = emulator::of_all_lanes(Operands::of(words));
  const Operands* quad = lanes + lane_in_warp() / 4 * 4;
  emulator::multiply<T>(
      d, 8, [&](int half, int k) { return Operands::along_k(quad, k, half, 2 + half); },
      [&](int k, int column) { return Operands::along_k(lanes + 4 * column, k, 4, 5); });
}

template <typename T>
void mma_k8(f32* d, u32 a0, u32 a1, u32 b) {
  mma<T>(d, {{a0, a1, 0, 0}}, b, 0);
}

#endif

/// A Fragment as it lay in memory, made ready for `mma`.
template <typename T>
SMELT_DEVICE Fragment rounded(Fragment fragment) {
  if constexpr (sizeof(T) == 4) {
#pragma unroll
    for (u32& word : fragment.words) word = round_to_tf32(float_of_bits(word));
  }
  return fragment;
}

/// The Fragment at `row` and the `slice`-th 32 bytes of K, of a matrix whose panels are `panel_bytes` apart.
/// `Transposed` transposes each of its quarters, which makes it two B operands.
template <bool Transposed = false>
SMELT_DEVICE Fragment load_fragment(SharedAddress matrix, int panel_bytes, int row, int slice) {
  return ldmatrix<Transposed>(matrix + slice / 4 * panel_bytes + row * kTileRowBytes +
                              chunk_offset(lane_in_warp() % 16, 2 * slice + lane_in_warp() / 16));
}

}  // namespace smelt
