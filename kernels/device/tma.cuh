// The Tensor Memory Accelerator of sm_90, which copies a whole tile for one instruction. See tensor_layout.h.
#pragma once

#include "kernels/device/cluster.cuh"
#include "kernels/device/copy.cuh"
#ifndef __CUDACC__
#include "kernels/device/mma.cuh"
#include "kernels/tensor_layout.h"
#endif

namespace smelt {

#ifdef __CUDACC__
#define SMELT_TENSOR_MAPS(count) const __grid_constant__ smelt::TensorMaps<count>

struct alignas(64) TensorMap {
  u64 opaque[16];
};

using TensorMapRef = const TensorMap*;

template <int Count>
struct TensorMaps {
  TensorMap maps[Count];

  SMELT_DEVICE const TensorMap* operator[](int index) const { return &maps[index]; }
};

SMELT_DEVICE void prefetch_map(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory"); }

// clang-format off
#define SMELT_BULK_COPY(form, places, ...)                                                        \
  asm volatile("cp.async.bulk.tensor." form ".mbarrier::complete_tx::bytes [%0], [%2, {" places ";" \
               ::"r"(to), "r"(barrier), "l"(map), __VA_ARGS__ : "memory")

/// Starts copying the box at a corner. Its bytes count at the mbarrier.
template <int Rank>
SMELT_DEVICE void copy_box(SharedAddress to, SharedAddress barrier, const TensorMap* map, const int (&at)[Rank]) {
  static_assert(Rank == 2 || Rank == 5);
  if constexpr (Rank == 2) SMELT_BULK_COPY("2d.shared::cluster.global", "%3, %4}], [%1]", "r"(at[0]), "r"(at[1]));
  if constexpr (Rank == 5) SMELT_BULK_COPY("5d.shared::cluster.global", "%3, %4, %5, %6, %7}], [%1]",
                                           "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]));
}

/// The same for all blocks of a cluster at once, each at its own `to` and `barrier`. They must be known to have started.
template <int Blocks>
SMELT_DEVICE void multicast_box(SharedAddress to, SharedAddress barrier, const TensorMap* map, const int (&at)[5]) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               " [%0], [%2, {%3, %4, %5, %6, %7}], [%1], %8;"
               ::"r"(to), "r"(barrier), "l"(map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]),
                 "h"(static_cast<u16>((1 << Blocks) - 1)) : "memory");
}

/// As copy_box, in im2col mode: windows from the one that starts `at`, taking of each the element that is `tap` further on.
template <int Rank>
SMELT_DEVICE void copy_windows(SharedAddress to, SharedAddress barrier, const TensorMap* map, const int (&at)[Rank],
                               const int (&tap)[Rank - 2]) {
  const auto offset = [&](int axis) { return static_cast<u16>(tap[axis]); };
  if constexpr (Rank == 3) SMELT_BULK_COPY("3d.shared::cluster.global.im2col", "%3, %4, %5}], [%1], {%6}",
                                           "r"(at[0]), "r"(at[1]), "r"(at[2]), "h"(offset(0)));
  if constexpr (Rank == 4) SMELT_BULK_COPY("4d.shared::cluster.global.im2col", "%3, %4, %5, %6}], [%1], {%7, %8}",
                                           "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "h"(offset(0)), "h"(offset(1)));
  if constexpr (Rank == 5) SMELT_BULK_COPY("5d.shared::cluster.global.im2col", "%3, %4, %5, %6, %7}], [%1], {%8, %9, %10}",
                                           "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]),
                                           "h"(offset(0)), "h"(offset(1)), "h"(offset(2)));
}
// clang-format on

#else
#define SMELT_TENSOR_MAPS(count) const smelt::TensorMaps

/// In the emulator a copy lands only when a thread waits at its mbarrier.
struct TensorMap {
  const TensorLayout& layout;
  const u8* tensor;

  void copy_row(SharedAddress to, SharedAddress barrier, int row, const i64* at) const {
    bool exists = true;
    i64 offset = 0;
    for (int axis = 1; axis < layout.rank; ++axis) {
      exists = exists && at[axis] >= 0 && at[axis] < static_cast<i64>(layout.extents[axis]);
      offset += at[axis] * static_cast<i64>(layout.strides[axis - 1]);
    }
    for (int chunk = 0; chunk < layout.row_bytes() / kChunkBytes; ++chunk) {
      const i64 byte = at[0] * layout.element_bytes + kChunkBytes * chunk;
      const bool is_inside = exists && static_cast<u64>(byte) < layout.extents[0] * layout.element_bytes;
      Words words = load_chunk(Chunk<u8>{tensor, offset + byte, is_inside});
      for (u32& word : words.lanes) word = layout.element_bytes == 4 ? round_to_tf32(float_of_bits(word)) : word;
      const SharedAddress place = to + swizzled(row * layout.row_bytes() + chunk * kChunkBytes, layout.row_bytes());
      emulator::poison(place, kChunkBytes);
      emulator::grid.bulk_copies.start(emulator::key_of(barrier), [=] {
        store_shared(place, words);
        emulator::complete_bytes(barrier, kChunkBytes);
      });
    }
  }
};

using TensorMapRef = TensorMap;

struct TensorMaps {
  TensorMaps(emulator::Argument argument) : launch(argument) {}

  TensorMap operator[](int index) const {
    const TensorLayout& layout = launch.layouts[index];
    return {layout, static_cast<u8*>(launch.pointers[layout.operand])};
  }

  emulator::Argument launch;
};

inline void prefetch_map(TensorMap /*map*/) {}

template <int Rank>
void copy_box(SharedAddress to, SharedAddress barrier, TensorMap map, const int (&corner)[Rank]) {
  for (int row = 0;; ++row) {
    i64 at[Rank] = {corner[0]};
    int rest = row;
    for (int axis = 1; axis < Rank; rest /= map.layout.box[axis++])
      at[axis] = corner[axis] + rest % static_cast<int>(map.layout.box[axis]);
    if (rest > 0) return;
    map.copy_row(to, barrier, row, at);
  }
}

template <int Blocks>
void multicast_box(SharedAddress to, SharedAddress barrier, TensorMap map, const int (&corner)[5]) {
  for (int block = 0; block < Blocks; ++block) copy_box(in_block(to, block), in_block(barrier, block), map, corner);
}

template <int Rank>
void copy_windows(SharedAddress to, SharedAddress barrier, TensorMap map, const int (&start)[Rank],
                  const int (&tap)[Rank - 2]) {
  const TensorLayout& layout = map.layout;
  i64 window[Rank];
  for (int axis = 0; axis < Rank; ++axis) window[axis] = start[axis];
  for (int row = 0; row < static_cast<int>(layout.box[1]); ++row) {
    i64 at[Rank];
    for (int axis = 0; axis < Rank; ++axis) at[axis] = window[axis] + (axis > 0 && axis < Rank - 1 ? tap[axis - 1] : 0);
    map.copy_row(to, barrier, row, at);
    for (int axis = 1; axis < Rank; ++axis) {
      window[axis] += layout.steps[axis];
      if (axis == Rank - 1 || window[axis] < static_cast<i64>(layout.extents[axis]) + layout.last[axis - 1]) break;
      window[axis] = layout.first[axis - 1];
    }
  }
}

#endif

}  // namespace smelt
