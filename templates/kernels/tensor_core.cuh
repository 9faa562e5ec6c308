// Tiles in shared memory, and their products on the tensor cores.
//
// A tile has rows of 128 bytes along K: 64 halves, or 32 floats for TF32. Within each row the eight 16-byte chunks are
// permuted by the row's number, which is the 128-byte swizzle that `wgmma` expects and spares `ldmatrix` any bank
// conflict.
#pragma once

#include "combine.cuh"

namespace smelt {

constexpr int kTileRowBytes = 128;

SMELT_DEVICE int chunk_offset(int row, int chunk) { return row * kTileRowBytes + ((chunk ^ row) & 7) * 16; }

/// The column of the result that row `row` of a weight tile must hold, so that each thread's totals come in runs of
/// eight adjacent columns. The tensor cores would deal them out in pairs.
SMELT_DEVICE int column_in_row(int row) { return (row & ~31) | (row & 6) << 2 | (row & 24) >> 2 | (row & 1); }

/// Describes a tile to `wgmma`: its start, 1024 bytes from each eight rows to the next, and the 128-byte swizzle.
SMELT_DEVICE u64 describe_tile(u32 start) { return (start & 0x3ffff) >> 4 | 1ULL << 16 | 64ULL << 32 | 1ULL << 62; }

/// The totals of 64 rows by `Columns`, spread over the four warps of a warpgroup.
template <int Columns>
struct Totals {
  f32 values[Columns / 2];

  /// This thread has two rows, `half` 0 and 1, and in each a run of eight in every 32 columns.
  SMELT_DEVICE static int row(int half) {
    return thread_in_block() % 128 / 32 * 16 + thread_in_block() % 32 / 4 + 8 * half;
  }
  SMELT_DEVICE static int first_column(int run) { return 32 * run + thread_in_block() % 4 * 8; }
  SMELT_DEVICE f32& at(int half, int run, int lane) { return values[16 * run + lane / 2 * 4 + 2 * half + lane % 2]; }
};

#ifdef __CUDACC__

using SharedAddress = u32;

/// The block's dynamic shared memory, rounded up to the 1024 bytes over which the swizzle repeats.
SMELT_DEVICE SharedAddress tile_memory() {
  extern __shared__ u8 memory[];
  return (static_cast<u32>(__cvta_generic_to_shared(memory)) + 1023) & ~1023U;
}

template <typename T>
SMELT_DEVICE T* shared_pointer(SharedAddress address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

/// The same in all lanes, and known to be, so that `wgmma` gets its addresses from the warp's own registers.
SMELT_DEVICE int warpgroup_in_block() { return __shfl_sync(0xffffffffU, thread_in_block() / 128, 0); }

/// The same value, but worked out here and now. The assembler puts arithmetic off until it is used, unless memory is
/// involved, so it goes through a spare word.
SMELT_DEVICE int in_advance(SharedAddress spare, int value) {
  asm volatile("st.volatile.shared.b32 [%1], %0; ld.volatile.shared.b32 %0, [%1];"
               : "+r"(value)
               : "r"(spare)
               : "memory");
  return value;
}

/// Starts copying 16 bytes, or zeros without reading anything. `Reused` keeps them in L1, for neighbouring taps.
template <bool Reused, typename T>
SMELT_DEVICE void copy_chunk(SharedAddress to, const T* tensor, i64 offset, bool exists) {
  const T* from = tensor + offset;
  if constexpr (Reused) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(exists ? 16 : 0));
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(exists ? 16 : 0));
  }
}

SMELT_DEVICE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until all this thread's copy groups but the last `Pending` have arrived.
template <int Pending>
SMELT_DEVICE void await_own_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// The same for the whole block's.
template <int Pending, bool ForWgmma = true>
SMELT_DEVICE void await_copies() {
  await_own_copies<Pending>();
#if __CUDA_ARCH__ == 900
  if constexpr (ForWgmma) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  sync_block();
}

/// The bits of the nearest TF32 number. The tensor cores would cut a float short instead.
SMELT_DEVICE u32 round_to_tf32(f32 value) {
  u32 word;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
  return word;
}

// clang-format off
#define SMELT_TOTALS_8(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3]), \
                          "+f"(d[(i) + 4]), "+f"(d[(i) + 5]), "+f"(d[(i) + 6]), "+f"(d[(i) + 7])
#define SMELT_TOTALS_16(i) SMELT_TOTALS_8(i), SMELT_TOTALS_8((i) + 8)
#define SMELT_TOTALS_32(i) SMELT_TOTALS_16(i), SMELT_TOTALS_16((i) + 16)
#define SMELT_TOTALS_64(i) SMELT_TOTALS_32(i), SMELT_TOTALS_32((i) + 32)
#define SMELT_TOTALS_96(i) SMELT_TOTALS_64(i), SMELT_TOTALS_32((i) + 64)
#define SMELT_TOTALS_128(i) SMELT_TOTALS_64(i), SMELT_TOTALS_64((i) + 64)
#define SMELT_PLACES_16 "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17"
#define SMELT_PLACES_32 SMELT_PLACES_16 \
  ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define SMELT_PLACES_64 SMELT_PLACES_32 \
  ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49" \
  ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define SMELT_PLACES_96 SMELT_PLACES_64 \
  ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81" \
  ", %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define SMELT_PLACES_128 SMELT_PLACES_96 \
  ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113" \
  ", %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129"
#define SMELT_WGMMA_AS(form, flags, columns, count)                                    \
  asm volatile("{ .reg .pred add; setp.eq.b32 add, 0, 0;"                              \
               "wgmma.mma_async.sync.aligned.m64n" #columns form                       \
               " {" SMELT_PLACES_##count "}, %0, %1, add, 1, 1" flags "; }"            \
               : "+l"(a), "+l"(b), SMELT_TOTALS_##count(0))
#define SMELT_WGMMA(columns, count)                                                    \
  if constexpr (Columns == (columns)) {                                                \
    if constexpr (sizeof(T) == 4) SMELT_WGMMA_AS("k8.f32.tf32.tf32", "", columns, count); \
    else if constexpr (kIsBf16<T>) SMELT_WGMMA_AS("k16.f32.bf16.bf16", ", 0, 0", columns, count); \
    else SMELT_WGMMA_AS("k16.f32.f16.f16", ", 0, 0", columns, count);                  \
  }
// clang-format on

/// Hopper's asynchronous products, straight from shared memory. Floats must have been rounded to TF32.
struct WarpgroupMma {
  /// Starts adding the product of `Tiles` times 64 rows at `rows` and the weight tile at `columns`.
  template <typename T, int Columns, int Tiles>
  SMELT_DEVICE static void multiply(Totals<Columns> (&totals)[Tiles], SharedAddress rows, SharedAddress columns) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile) {
        u64 a = describe_tile(rows) + (tile * 64 * kTileRowBytes + 32 * k) / 16;
        u64 b = describe_tile(columns) + 2 * k;
        auto& d = totals[tile].values;
        SMELT_WGMMA(32, 16) SMELT_WGMMA(64, 32) SMELT_WGMMA(128, 64) SMELT_WGMMA(192, 96) SMELT_WGMMA(256, 128)
      }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  /// Waits for all products but the last `Pending`.
  template <int Pending, int Columns, int Tiles>
  SMELT_DEVICE static void await(Totals<Columns> (&totals)[Tiles]) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
    if constexpr (Pending == 0) {
      // Keeps the compiler from reading a total before the wait.
#pragma unroll
      for (Totals<Columns>& tile : totals) {
#pragma unroll
        for (f32& value : tile.values) asm volatile("" : "+f"(value)::"memory");
      }
    }
  }
};

/// The same interface on the warp-wide products of sm_80 and later.
struct WarpMma {
  template <typename T, int Columns, int Tiles>
  SMELT_DEVICE static void multiply(Totals<Columns> (&totals)[Tiles], SharedAddress rows, SharedAddress columns) {
    const int lane = thread_in_block() % 32;
    const int first_row = thread_in_block() % 128 / 32 * 16;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      u32 a[Tiles][4];
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile)
        load<T>(a[tile], rows + chunk_offset(64 * tile + first_row + lane % 16, 2 * k + lane / 16));
#pragma unroll
      for (int pair = 0; pair < Columns / 16; ++pair) {
        u32 b[4];
        load<T>(b, columns + chunk_offset(16 * pair + lane / 16 * 8 + lane % 8, 2 * k + lane / 8 % 2));
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
          product<T>(totals[tile].values + 8 * pair, a[tile], b);
          product<T>(totals[tile].values + 8 * pair + 4, a[tile], b + 2);
        }
      }
    }
  }

  template <int Pending, typename Tiles>
  SMELT_DEVICE static void await(Tiles&) {}

 private:
  template <typename T>
  SMELT_DEVICE static void load(u32 (&r)[4], SharedAddress row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(row)
                 : "memory");
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (u32& word : r) word = round_to_tf32(float_of_bits(word));
    }
  }

#define SMELT_MMA(form)                                                                                    \
  asm("mma.sync.aligned.m16n8" form ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

  template <typename T>
  SMELT_DEVICE static void product(f32* d, const u32* a, const u32* b) {
    if constexpr (sizeof(T) == 4) SMELT_MMA("k8.row.col.f32.tf32.tf32");
    if constexpr (kIsBf16<T>) SMELT_MMA("k16.row.col.f32.bf16.bf16");
    if constexpr (sizeof(T) == 2 && !kIsBf16<T>) SMELT_MMA("k16.row.col.f32.f16.f16");
  }
};

#else  // On the host, copies are immediate and each thread works out its own totals.

using SharedAddress = u8*;

constexpr int kSharedBytes = 227 * 1024;

inline SharedAddress tile_memory() {
  alignas(1024) static u8 memory[host::kLargestCluster][kSharedBytes];
  return memory[host::block_in_cluster()];
}

template <typename T>
T* shared_pointer(SharedAddress address) {
  return reinterpret_cast<T*>(address);
}

template <bool Reused, typename T>
void copy_chunk(SharedAddress to, const T* tensor, i64 offset, bool exists) {
  constexpr int kLanes = 16 / sizeof(T);
  store_vector(shared_pointer<T>(to), exists ? load_vector<kLanes>(tensor + offset) : Vector<T, kLanes>{});
}

inline int warpgroup_in_block() { return thread_in_block() / 128; }
inline int in_advance(SharedAddress, int value) { return value; }
inline void end_copy_group() {}

template <int Pending>
void await_own_copies() {}

template <int Pending, bool ForWgmma = true>
void await_copies() {
  sync_block();
}

inline u32 round_to_tf32(f32 value) { return value == value ? (bits_of_float(value) + 0x1000) & ~0x1fffU : 0x7fffe000; }

struct WarpMma {
  template <typename T, int Columns, int Tiles>
  static void multiply(Totals<Columns> (&totals)[Tiles], SharedAddress rows, SharedAddress columns) {
    constexpr int kLanes = 16 / sizeof(T);
    const auto element = [](SharedAddress tile, int row, int k) {
      const f32 value = widen(shared_pointer<T>(tile + chunk_offset(row, k / kLanes))[k % kLanes]);
      return sizeof(T) == 4 ? float_of_bits(round_to_tf32(value)) : value;
    };
    for (int tile = 0; tile < Tiles; ++tile) {
      for (int i = 0; i < Columns / 2; ++i) {
        const int row = 64 * tile + Totals<Columns>::row(i / 2 % 2);
        const int column = i / 4 * 8 + thread_in_block() % 4 * 2 + i % 2;
        for (int k = 0; k < 8 * kLanes; ++k)
          totals[tile].values[i] += element(rows, row, k) * element(columns, column, k);
      }
    }
  }

  template <int Pending, typename Tiles>
  static void await(Tiles&) {}
};
using WarpgroupMma = WarpMma;

#endif

}  // namespace smelt
