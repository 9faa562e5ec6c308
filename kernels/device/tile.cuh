// Shared memory, and the swizzled tiles in it.
//
// A tile has rows of 128 bytes along K: 64 halves, or 32 floats for TF32. A row is eight chunks of 16 bytes, and chunk
// c of row r lies at position c ^ (r % 8):
//
//     row 0:  0 1 2 3 4 5 6 7
//     row 1:  1 0 3 2 5 4 7 6      One chunk of eight rows, which is what ldmatrix reads at once, then
//     row 2:  2 3 0 1 6 7 4 5      covers all 32 banks. It is also the 128-byte swizzle of TMA and wgmma.
//     ...
//
// A matrix with longer rows is several tiles, called panels.
#pragma once

#include "kernels/device/scalar.cuh"

namespace smelt {

constexpr int kChunkBytes = 16;
constexpr int kTileRowBytes = 128;

SMELT_DEVICE int chunk_offset(int row, int chunk) { return row * kTileRowBytes + ((chunk ^ row) & 7) * kChunkBytes; }

/// TMA and wgmma also know rows of 64 and 32 bytes. This is where a byte of any such tile lies.
SMELT_DEVICE int swizzled(int offset, int row_bytes) { return offset ^ (offset >> 3 & (row_bytes - kChunkBytes)); }

#ifdef __CUDACC__

using SharedAddress = u32;

SMELT_DEVICE u8* dynamic_shared_array() {
  extern __shared__ __align__(128) u8 memory[];
  return memory;
}

/// The block's dynamic shared memory.
SMELT_DEVICE SharedAddress shared_memory() {
  return static_cast<u32>(__cvta_generic_to_shared(dynamic_shared_array()));
}

/// Not by __cvta_shared_to_generic: nvcc 13.0 never finishes a kernel that gives it an address carried round a loop.
template <typename T>
SMELT_DEVICE T* shared_pointer(SharedAddress address) {
  return reinterpret_cast<T*>(dynamic_shared_array() + (address - shared_memory()));
}

/// The same value, but worked out here and now. ptxas puts arithmetic off until it is used, unless memory is involved,
/// so it goes through a spare word.
SMELT_DEVICE int in_advance(SharedAddress spare, int value) {
  asm volatile("st.volatile.shared.b32 [%1], %0; ld.volatile.shared.b32 %0, [%1];"
               : "+r"(value)
               : "r"(spare)
               : "memory");
  return value;
}

/// Likewise for a value that is not needed yet.
SMELT_DEVICE void finish_now(SharedAddress spare, f32 value) {
  asm volatile("st.volatile.shared.f32 [%0], %1;" ::"r"(spare), "f"(value) : "memory");
}

#else

using SharedAddress = u8*;

inline SharedAddress shared_memory() { return emulator::grid.shared[emulator::block_in_cluster()]; }

template <typename T>
T* shared_pointer(SharedAddress address) {
  return reinterpret_cast<T*>(address);
}

inline int in_advance(SharedAddress /*spare*/, int value) { return value; }
inline void finish_now(SharedAddress spare, f32 value) { *shared_pointer<f32>(spare) = value; }

#endif

/// Where tiles may start. TMA and wgmma swizzle by the address, so with them it is rounded up to 1024 bytes.
SMELT_DEVICE SharedAddress tile_memory() {
#if __CUDA_ARCH__ == 900
  return (shared_memory() + 1023) & ~1023U;
#else
  return shared_memory();
#endif
}

/// A chunk in registers.
using Words = Vector<u32, 4>;

SMELT_DEVICE Words load_shared(SharedAddress from) { return load_vector<4>(shared_pointer<u32>(from)); }
SMELT_DEVICE void store_shared(SharedAddress to, Words words) { store_vector(shared_pointer<u32>(to), words); }

/// Calls visit(i) for i below `Count`, with the block's threads taking turns.
template <int Count, int Threads, bool Unrolled = true, typename Visit>
SMELT_DEVICE void block_for(Visit visit) {
  [[maybe_unused]] constexpr int kUnrolled = !Unrolled ? 1 : Count <= 12 * Threads ? 12 : 4;
#pragma unroll kUnrolled
  for (int first = 0; first < Count; first += Threads) {
    if (Count % Threads == 0 || first + thread_in_block() < Count) visit(first + thread_in_block());
  }
}

}  // namespace smelt
