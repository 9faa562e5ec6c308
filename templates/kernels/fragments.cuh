// Tensor-core products whose left operand is in registers, so that one product's result can feed the next.
//
// A warp holds a 16 x 16 operand as a Fragment. With g = lane / 4 and c = 2 * (lane % 4), its words are the pairs at
// (g, c), (g + 8, c), (g, c + 8) and (g + 8, c + 8). Totals lie the same way, eight floats for every 16 columns.
// The right operand is a tile of tensor_core.cuh. A matrix wider than 64 is several such tiles, called panels.
//
// In TF32 a word is one element, so a Fragment is 16 x 8, with c = lane % 4 and c + 4, and a panel is 32 wide.
#pragma once

#include "tensor_core.cuh"

namespace smelt {

struct Fragment {
  u32 words[4];
};

#ifdef __CUDACC__

// clang-format off
#define SMELT_LDMATRIX(form)                                                          \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(f.words[0]), "=r"(f.words[1]), "=r"(f.words[2]), "=r"(f.words[3]) : "r"(row) : "memory")
#define SMELT_FRAGMENT "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3])
#define SMELT_FOUR_TOTALS(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define SMELT_FRAGMENT_MMA(depth, types)                                              \
  asm("mma.sync.aligned.m16n8" depth ".row.col.f32" types ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : SMELT_FOUR_TOTALS(0) : SMELT_FRAGMENT, "r"(b0), "r"(b1))
#define SMELT_SHALLOW_MMA(types)                                                      \
  asm("mma.sync.aligned.m16n8k8.row.col.f32" types ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : SMELT_FOUR_TOTALS(0) : "r"(a0), "r"(a1), "r"(b))
#define SMELT_FRAGMENT_WGMMA_16(types)                                                \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %13, 0; wgmma.mma_async.sync.aligned.m64n16k16.f32" types \
               " {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12, add, 1, 1, %14; }" \
               : SMELT_FOUR_TOTALS(0), SMELT_FOUR_TOTALS(4)                           \
               : SMELT_FRAGMENT, "l"(b), "r"(int{adds}), "n"(int{Transposed}))
#define SMELT_FRAGMENT_WGMMA_64(types)                                                \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %37, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32" types \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20," \
               " %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, add, 1, 1, %38; }" \
               : SMELT_FOUR_TOTALS(0), SMELT_FOUR_TOTALS(4), SMELT_FOUR_TOTALS(8), SMELT_FOUR_TOTALS(12), \
                 SMELT_FOUR_TOTALS(16), SMELT_FOUR_TOTALS(20), SMELT_FOUR_TOTALS(24), SMELT_FOUR_TOTALS(28) \
               : SMELT_FRAGMENT, "l"(b), "r"(int{adds}), "n"(int{Transposed}))
// clang-format on

/// Four 8 x 8 matrices, a word of each. Lane `8 * i + j` names row j of matrix i.
template <bool Transposed>
SMELT_DEVICE Fragment load_matrices(SharedAddress row) {
  Fragment f;
  if constexpr (Transposed) SMELT_LDMATRIX(".trans");
  if constexpr (!Transposed) SMELT_LDMATRIX("");
  return f;
}

/// Adds a warp's product of `a` and a matrix of eight columns to four totals.
template <typename T>
SMELT_DEVICE void warp_product(f32* d, const Fragment& a, u32 b0, u32 b1) {
  if constexpr (sizeof(T) == 4) SMELT_FRAGMENT_MMA("k8", ".tf32.tf32");
  if constexpr (kIsBf16<T>) SMELT_FRAGMENT_MMA("k16", ".bf16.bf16");
  if constexpr (sizeof(T) == 2 && !kIsBf16<T>) SMELT_FRAGMENT_MMA("k16", ".f16.f16");
}

/// The same at half the depth: `a0` and `a1` are the first two words of a Fragment.
template <typename T>
SMELT_DEVICE void shallow_product(f32* d, u32 a0, u32 a1, u32 b) {
  if constexpr (kIsBf16<T>) SMELT_SHALLOW_MMA(".bf16.bf16");
  if constexpr (!kIsBf16<T>) SMELT_SHALLOW_MMA(".f16.f16");
}

/// Starts a warpgroup's product of `a` and 16 or 64 columns. Those are rows of the tile, unless `Transposed`.
template <typename T, int Columns, bool Transposed>
SMELT_DEVICE void warpgroup_product(f32* d, const Fragment& a, SharedAddress tile, bool adds) {
  const u64 b = describe_tile(tile);
  if constexpr (Columns == 16 && kIsBf16<T>) SMELT_FRAGMENT_WGMMA_16(".bf16.bf16");
  if constexpr (Columns == 16 && !kIsBf16<T>) SMELT_FRAGMENT_WGMMA_16(".f16.f16");
  if constexpr (Columns == 64 && kIsBf16<T>) SMELT_FRAGMENT_WGMMA_64(".bf16.bf16");
  if constexpr (Columns == 64 && !kIsBf16<T>) SMELT_FRAGMENT_WGMMA_64(".f16.f16");
}

/// Keeps the compiler from moving what reads or writes a register across the volatile statements nearby.
SMELT_DEVICE void pin(f32& value) { asm volatile("" : "+f"(value)::"memory"); }
SMELT_DEVICE void pin(u32& word) { asm volatile("" : "+r"(word)::"memory"); }

SMELT_DEVICE void begin_warpgroup_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
SMELT_DEVICE void end_warpgroup_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
SMELT_DEVICE void await_warpgroup_products() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

#else  // On the host the lanes trade their registers, so that each instruction does as PTX defines it.

/// The values of all lanes of this warp. They last until the next call but one.
template <typename T>
const T* of_all_lanes(T value) {
  static T values[2][host::kMostThreads];
  static bool turns[host::kMostThreads];
  const int thread = thread_in_block();
  if (thread % 32 == 0) turns[thread / 32] = !turns[thread / 32];
  T* current = values[turns[thread / 32]];
  current[thread] = value;
  sync_warp();
  return current + thread / 32 * 32;
}

template <bool Transposed>
Fragment load_matrices(SharedAddress row) {
  const SharedAddress* rows = of_all_lanes(row);
  const int g = thread_in_block() % 32 / 4, c = thread_in_block() % 4 * 2;
  Fragment f{};
  for (int i = 0; i < 8; ++i) {
    const u16* line = shared_pointer<u16>(rows[i / 2 * 8 + (Transposed ? c + i % 2 : g)]);
    f.words[i / 2] |= u32{line[Transposed ? g : c + i % 2]} << i % 2 * 16;
  }
  return f;
}

template <typename T>
f32 half_of(u32 word, int half) {
  return widen(T{static_cast<u16>(word >> 16 * half)});
}

/// Element k along the depth, given the word of each `lane` of a quad for each `half` of that depth.
template <typename T, typename Words>
f32 along_depth(int k, Words word) {
  if constexpr (sizeof(T) == 4) {
    return float_of_bits(word(k % 4, k / 4) & ~0x1fffU);
  } else {
    return half_of<T>(word(k % 8 / 2, k / 8), k % 2);
  }
}

/// Adds to the totals of `columns` columns, given the right operand's elements as `b(k, column)`.
template <typename T, typename Right>
void multiply_fragment(f32* d, const Fragment& a, int columns, Right b) {
  const Fragment* quad = of_all_lanes(a) + thread_in_block() % 32 / 4 * 4;
  for (int k = 0; k < 32 / int{sizeof(T)}; ++k) {
    const f32 left[] = {along_depth<T>(k, [&](int lane, int half) { return quad[lane].words[2 * half]; }),
                        along_depth<T>(k, [&](int lane, int half) { return quad[lane].words[2 * half + 1]; })};
    for (int i = 0; i < columns / 2; ++i) d[i] += left[i / 2 % 2] * b(k, i / 4 * 8 + thread_in_block() % 4 * 2 + i % 2);
  }
}

template <typename T>
void warp_product(f32* d, const Fragment& a, u32 b0, u32 b1) {
  const Vector<u32, 2>* b = of_all_lanes(Vector<u32, 2>{{b0, b1}});
  multiply_fragment<T>(d, a, 8, [&](int k, int column) {
    return along_depth<T>(k, [&](int lane, int half) { return b[4 * column + lane][half]; });
  });
}

template <typename T>
void shallow_product(f32* d, u32 a0, u32 a1, u32 b) {
  warp_product<T>(d, {{a0, a1, 0, 0}}, b, 0);
}

template <typename T, int Columns, bool Transposed>
void warpgroup_product(f32* d, const Fragment& a, SharedAddress tile, bool adds) {
  if (!adds) memset(d, 0, Columns / 2 * sizeof(f32));
  const u64 description = describe_tile(tile - tile_memory());
  multiply_fragment<T>(d, a, Columns, [&](int k, int column) {
    const int row = Transposed ? k : column, along = Transposed ? column : k;
    const u64 address =
        16 * ((description & 0x3fff) + row / 8 * (description >> 32 & 0x3fff)) + row % 8 * 128 + 2 * along;
    return widen(*shared_pointer<T>(tile_memory() + (address ^ (address >> 3 & 0x70))));
  });
}

template <typename T>
void pin(T&) {}

inline void begin_warpgroup_products() {}
inline void end_warpgroup_products() {}
inline void await_warpgroup_products() {}

#endif

/// The 16 x 16 operand at `row` and column `16 * step` of a matrix whose panels are `panel_bytes` apart. `Transposed`
/// transposes each of its quarters, which makes it two right operands of `warp_product`.
template <bool Transposed>
SMELT_DEVICE Fragment load_fragment(SharedAddress matrix, int panel_bytes, int row, int step) {
  const int lane = thread_in_block() % 32;
  return load_matrices<Transposed>(matrix + step / 4 * panel_bytes + row * kTileRowBytes +
                                   chunk_offset(lane % 16, 2 * step + lane / 16));
}

/// A Fragment that was loaded as it lay, made ready for `warp_product`.
template <typename T>
SMELT_DEVICE Fragment rounded(Fragment fragment) {
  if constexpr (sizeof(T) == 4) {
#pragma unroll
    for (u32& word : fragment.words) word = round_to_tf32(float_of_bits(word));
  }
  return fragment;
}

/// A warp's products, for sm_80 and later.
template <typename T>
struct WarpProducts {
  /// Sets `d` to `a` times the transpose of the matrix `b`.
  template <int Count, int Steps>
  SMELT_DEVICE static void by_rows(f32 (&d)[Count], Fragment (&a)[Steps], SharedAddress b, int panel_bytes) {
#pragma unroll
    for (int i = 0; i < Count; ++i) d[i] = 0;
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
#pragma unroll
      for (int i = 0; i < Count; i += 8) {
        const Fragment right = rounded<T>(load_fragment<false>(b, panel_bytes, 2 * i, step));
        warp_product<T>(d + i, a[step], right.words[0], right.words[2]);
        warp_product<T>(d + i + 4, a[step], right.words[1], right.words[3]);
      }
    }
  }

  /// Adds `a` times the matrix `b` to `d`. In TF32, `a` has its columns as totals do: 2c and 2c + 1, for c and c + 4.
  template <int Count, int Steps>
  SMELT_DEVICE static void by_columns(f32 (&d)[Count], Fragment (&a)[Steps], SharedAddress b, int panel_bytes) {
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
#pragma unroll
      for (int i = 0; i < Count; i += 8) {
        const Fragment right = columns_of(b, panel_bytes, step, i / 8);
        warp_product<T>(d + i, a[step], right.words[0], right.words[1]);
        warp_product<T>(d + i + 4, a[step], right.words[2], right.words[3]);
      }
    }
  }

  /// Must come between a product and any use of its totals.
  template <int Count>
  SMELT_DEVICE static void await(f32 (&)[Count]) {}

 private:
  /// Two right operands: 16 columns of the rows of one step.
  SMELT_DEVICE static Fragment columns_of(SharedAddress b, int panel_bytes, int step, int group) {
    if constexpr (sizeof(T) == 2) {
      return load_fragment<true>(b, panel_bytes, 16 * step, group);
    } else {
      // No instruction transposes floats. These loads meet no bank twice.
      const int g = static_cast<u32>(thread_in_block()) % 32 / 4, c = static_cast<u32>(thread_in_block()) % 4;
      const SharedAddress rows = b + group / 2 * panel_bytes + 8 * step * kTileRowBytes;
      Fragment right;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        right.words[i] = shared_pointer<u32>(rows + chunk_offset(2 * c + i % 2, 4 * group + i / 2 * 2 + g / 4))[g % 4];
      }
      return rounded<T>(right);
    }
  }
};

/// The same for the four warps of a warpgroup together, on sm_90. `by_columns` takes whole panels.
template <typename T>
struct WarpgroupProducts {
  template <int Count, int Steps>
  SMELT_DEVICE static void by_rows(f32 (&d)[Count], Fragment (&a)[Steps], SharedAddress b, int panel_bytes) {
    begin(d, a);
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      const SharedAddress first = b + step / 4 * panel_bytes + step % 4 * 32;
#pragma unroll
      for (int i = 0; i < Count; i += 8) {
        const SharedAddress rows = first + 2 * i * kTileRowBytes;
        if (i >= Count / 32 * 32) {
          warpgroup_product<T, 16, false>(d + i, a[step], rows, step > 0);
        } else if (i % 32 == 0) {
          warpgroup_product<T, 64, false>(d + i, a[step], rows, step > 0);
        }
      }
    }
    end_warpgroup_products();
  }

  template <int Count, int Steps>
  SMELT_DEVICE static void by_columns(f32 (&d)[Count], Fragment (&a)[Steps], SharedAddress b, int panel_bytes) {
    begin(d, a);
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
#pragma unroll
      for (int i = 0; i < Count; i += 32) {
        warpgroup_product<T, 64, true>(d + i, a[step], b + i / 32 * panel_bytes + 16 * step * kTileRowBytes, true);
      }
    }
    end_warpgroup_products();
  }

  template <int Count>
  SMELT_DEVICE static void await(f32 (&d)[Count]) {
    await_warpgroup_products();
#pragma unroll
    for (int i = 0; i < Count; ++i) pin(d[i]);
  }

 private:
  template <int Count, int Steps>
  SMELT_DEVICE static void begin(f32 (&d)[Count], Fragment (&a)[Steps]) {
#pragma unroll
    for (int i = 0; i < Count; ++i) pin(d[i]);
#pragma unroll
    for (int i = 0; i < 4 * Steps; ++i) pin(a[i / 4].words[i % 4]);
    begin_warpgroup_products();
  }
};

}  // namespace smelt
