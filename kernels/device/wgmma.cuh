// The asynchronous matrix products of sm_90a, which the four warps of a warpgroup make together. Warp w has the rows
// 16 * w to 16 * w + 15 of 64, laid out as in mma.cuh. B is a tile in shared memory with a row for each column.
#pragma once

#include "kernels/device/mma.cuh"

namespace smelt {

/// A matrix descriptor.
struct Descriptor {
  /// So many bytes further on.
  SMELT_DEVICE Descriptor operator+(int bytes) const { return {low + bytes / kChunkBytes, high}; }
  SMELT_DEVICE u64 bits() const { return u64{high} << 32 | low; }

  u32 low;
  u32 high;
};

/// For a tile whose rows are swizzled over their whole length. The swizzle goes by the address, so the tile may start
/// at any row, and its groups of eight rows may lie anywhere. `PanelBytes` matters only to a transposed one.
template <int RowBytes = kTileRowBytes, int EightRowsBytes = 8 * RowBytes, int PanelBytes = kChunkBytes>
SMELT_DEVICE Descriptor describe_tile(SharedAddress tile) {
  constexpr u32 kSwizzle = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
#ifdef __CUDACC__
  const u32 start = tile;
#else
  const u32 start = tile - tile_memory();
#endif
  return {(start & 0x3ffff) >> 4 | PanelBytes / 16 << 16, EightRowsBytes / 16 | kSwizzle << 30};
}

/// The same value, but known to be equal in all lanes. Descriptors must be, or each product needs its own copies from
/// ordinary to uniform registers.
template <typename T>
SMELT_DEVICE T uniform(T value) {
#ifdef __CUDACC__
  value = __shfl_sync(0xffffffffU, value, 0);
#endif
  return value;
}

SMELT_DEVICE int warpgroup_in_block() { return uniform(thread_in_block() / 128); }

/// All threads of a warpgroup lower or raise the registers that each has to `Count`. A claim waits for those that
/// others release.
template <int Count>
SMELT_DEVICE void release_registers() {
#ifdef __CUDACC__
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
#endif
}
template <int Count>
SMELT_DEVICE void claim_registers() {
#ifdef __CUDACC__
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
#endif
}

#ifdef __CUDACC__

// clang-format off
#define SMELT_ACCUMULATORS_8(c, i) SMELT_ACCUMULATORS_4(c, i), SMELT_ACCUMULATORS_4(c, (i) + 4)
#define SMELT_ACCUMULATORS_16(c, i) SMELT_ACCUMULATORS_8(c, i), SMELT_ACCUMULATORS_8(c, (i) + 8)
#define SMELT_ACCUMULATORS_24(c, i) SMELT_ACCUMULATORS_16(c, i), SMELT_ACCUMULATORS_8(c, (i) + 16)
#define SMELT_ACCUMULATORS_32(c, i) SMELT_ACCUMULATORS_16(c, i), SMELT_ACCUMULATORS_16(c, (i) + 16)
#define SMELT_ACCUMULATORS_48(c, i) SMELT_ACCUMULATORS_32(c, i), SMELT_ACCUMULATORS_16(c, (i) + 32)
#define SMELT_ACCUMULATORS_64(c, i) SMELT_ACCUMULATORS_32(c, i), SMELT_ACCUMULATORS_32(c, (i) + 32)
#define SMELT_ACCUMULATORS_96(c, i) SMELT_ACCUMULATORS_64(c, i), SMELT_ACCUMULATORS_32(c, (i) + 64)
#define SMELT_ACCUMULATORS_128(c, i) SMELT_ACCUMULATORS_64(c, i), SMELT_ACCUMULATORS_64(c, (i) + 64)
#define SMELT_PLACES_8 "%2, %3, %4, %5, %6, %7, %8, %9"
#define SMELT_PLACES_16 SMELT_PLACES_8 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define SMELT_PLACES_24 SMELT_PLACES_16 ", %18, %19, %20, %21, %22, %23, %24, %25"
#define SMELT_PLACES_32 SMELT_PLACES_24 ", %26, %27, %28, %29, %30, %31, %32, %33"
#define SMELT_PLACES_48 SMELT_PLACES_32 \
  ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define SMELT_PLACES_64 SMELT_PLACES_48 \
  ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define SMELT_PLACES_96 SMELT_PLACES_64 \
  ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81" \
  ", %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define SMELT_PLACES_128 SMELT_PLACES_96 \
  ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113" \
  ", %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129"
#define SMELT_WGMMA_AS(c, adds, form, flags, columns, count)                                                  \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, " #adds ", 0;"                                             \
               "wgmma.mma_async.sync.aligned.m64n" #columns form                                              \
               " {" SMELT_PLACES_##count "}, %0, %1, add" flags "; }"                                         \
               : "+l"(a), "+l"(b), SMELT_ACCUMULATORS_##count(c, 0))
#define SMELT_WGMMA(columns, count)                                                                                \
  if constexpr (Columns == (columns)) {                                                                            \
    if constexpr (sizeof(T) == 4) SMELT_WGMMA_AS("+f", 1, "k8.f32.tf32.tf32", ", 1, 1", columns, count);           \
    else if constexpr (kIsBf16<T>) SMELT_WGMMA_AS("+f", 1, "k16.f32.bf16.bf16", ", 1, 1, 0, 0", columns, count);   \
    else if constexpr (sizeof(T) == 2) SMELT_WGMMA_AS("+f", 1, "k16.f32.f16.f16", ", 1, 1, 0, 0", columns, count); \
    else if constexpr (!Adds) SMELT_WGMMA_AS("+f", 0, "k32.f32.e4m3.e4m3", ", 1, 1", columns, count);              \
    else if constexpr (kIsE4m3<T>) SMELT_WGMMA_AS("+f", 1, "k32.f32.e4m3.e4m3", ", 1, 1", columns, count);         \
    else if constexpr (T(-1) < 0) SMELT_WGMMA_AS("+r", 1, "k32.s32.s8.s8", "", columns, count);                    \
    else SMELT_WGMMA_AS("+r", 1, "k32.s32.u8.s8", "", columns, count);                                             \
  }
#define SMELT_FRAGMENT_WGMMA_AS(types, columns, count, fragment, transposed)                                     \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %1, 0; wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32"  \
               types " {" SMELT_PLACES_##count "}, {" fragment "}, %0, add, 1, 1, " transposed "; }"             \
               : "+l"(b), "+r"(adds), SMELT_ACCUMULATORS_##count("+f", 0)                                        \
               : SMELT_FRAGMENT("r", a), "n"(int{Transposed}))
#define SMELT_FRAGMENT_WGMMA(columns, ...)                                                 \
  if constexpr (Columns == (columns)) {                                                    \
    if constexpr (kIsBf16<T>) SMELT_FRAGMENT_WGMMA_AS(".bf16.bf16", columns, __VA_ARGS__); \
    else SMELT_FRAGMENT_WGMMA_AS(".f16.f16", columns, __VA_ARGS__);                        \
  }
// clang-format on

/// Starts adding the product of two tiles, over 32 bytes of K. Floats must have been rounded to TF32. With E4M3
/// it may replace the sums instead.
template <typename T, int Columns, bool Adds = true>
SMELT_DEVICE void wgmma(SumOf<T>* d, Descriptor left, Descriptor right) {
  u64 a = left.bits(), b = right.bits();
  SMELT_WGMMA(32, 16)
  SMELT_WGMMA(64, 32) SMELT_WGMMA(96, 48) SMELT_WGMMA(128, 64) SMELT_WGMMA(192, 96) SMELT_WGMMA(256, 128)
}

/// The same with A in registers, for 16-bit types and 16, 32, 48, 64 or 128 columns. A `Transposed` tile has a row for
/// each k.
template <typename T, int Columns, bool Transposed>
SMELT_DEVICE void wgmma(f32* d, const Fragment& a, Descriptor right, int adds) {
  u64 b = right.bits();
  SMELT_FRAGMENT_WGMMA(16, 8, "%10, %11, %12, %13", "%14")
  SMELT_FRAGMENT_WGMMA(32, 16, "%18, %19, %20, %21", "%22")
  SMELT_FRAGMENT_WGMMA(48, 24, "%26, %27, %28, %29", "%30")
  SMELT_FRAGMENT_WGMMA(64, 32, "%34, %35, %36, %37", "%38")
  SMELT_FRAGMENT_WGMMA(128, 64, "%66, %67, %68, %69", "%70")
}

/// Keeps the compiler from moving what reads or writes a register across the volatile statements nearby.
SMELT_DEVICE void pin(f32& value) { asm volatile("" : "+f"(value)::"memory"); }
SMELT_DEVICE void pin(i32& value) { asm volatile("" : "+r"(value)::"memory"); }
SMELT_DEVICE void pin(u32& word) { asm volatile("" : "+r"(word)::"memory"); }

SMELT_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
SMELT_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all groups of products but the last `Pending`.
template <int Pending>
SMELT_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

#else  // In the emulator a product reads its tiles only at its wait.

namespace emulator {

template <typename T>
f32 tile_element(Descriptor tile, int row, int k) {
  const int row_bytes = 256 >> (tile.high >> 30), byte = static_cast<int>(sizeof(T)) * k;
  const auto field = [&](int shift) { return static_cast<int>(tile.bits() >> shift & 0x3fff) * kChunkBytes; };
  const int offset =
      field(0) + byte / row_bytes * field(16) + row / 8 * field(32) + row % 8 * row_bytes + byte % row_bytes;
  const T element = *shared_pointer<T>(tile_memory() + swizzled(offset, row_bytes));
  if constexpr (kIsE4m3<T>) return decode(element);
  return float_of_bits(bits_of_float(widen(element)) & ~0x1fffU);
}

}  // namespace emulator

template <typename T, int Columns, bool Adds = true>
void wgmma(SumOf<T>* d, Descriptor a, Descriptor b) {
  emulator::products().start([=] {
    if (!Adds) memset(d, 0, Columns / 2 * sizeof(f32));
    const int row = warp_in_block() % 4 * 16 + lane_in_warp() / 4;
    emulator::multiply<T>(
        d, Columns, [&](int half, int k) { return emulator::tile_element<T>(a, row + 8 * half, k); },
        [&](int k, int column) { return emulator::tile_element<WeightOf<T> >(b, column, k); });
  });
}

template <typename T, int Columns, bool Transposed>
void wgmma(f32* d, const Fragment& a, Descriptor b, int adds) {
  emulator::products().start([=] {
    using Operands = emulator::Operands<T, 4>;
    const Operands* quad = emulator::of_all_lanes(Operands::of(a.words)) + lane_in_warp() / 4 * 4;
    if (!adds) memset(d, 0, Columns / 2 * sizeof(f32));
    emulator::multiply<T>(
        d, Columns, [&](int half, int k) { return Operands::along_k(quad, k, half, 2 + half); },
        [&](int k, int column) {
          return emulator::tile_element<T>(b, Transposed ? k : column, Transposed ? column : k);
        });
  });
}

template <typename T>
void pin(T& /*value*/) {}

inline void wgmma_fence() {}
inline void wgmma_commit() { emulator::products().commit(); }

template <int Pending>
void wgmma_wait() {
  emulator::products().wait(Pending);
}

#endif

template <typename T, int Count>
SMELT_DEVICE void pin(T (&registers)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) pin(registers[i]);
}

}  // namespace smelt
