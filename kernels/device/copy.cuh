// Copies from global to shared memory, 16 bytes at a time: by cp.async from sm_80 on, and through registers before.
// tma.cuh has the third way.
#pragma once

#include "kernels/device/tile.cuh"

namespace smelt {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr bool kHasAsyncCopy = false;
#else
constexpr bool kHasAsyncCopy = true;
#endif

/// 16 aligned bytes of a tensor. One that does not exist, such as a convolution's padding, reads as zeros.
template <typename T>
struct Chunk {
  const T* tensor;
  i64 offset;
  bool exists;
};

template <typename T>
SMELT_DEVICE Words load_chunk(Chunk<T> from) {
  Words words = {};
#ifdef __CUDACC__
  // A predicate, since a branch would keep the loads from being in flight together.
  asm volatile("{ .reg .pred exists; setp.ne.b32 exists, %5, 0; @exists ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
               : "l"(from.tensor + from.offset), "r"(int{from.exists}));
#else
  if (from.exists) words = load_vector<4>(reinterpret_cast<const u32*>(from.tensor + from.offset));
#endif
  return words;
}

// clang-format off
#define SMELT_CP_ASYNC(cache)                                                                                 \
  asm volatile("{ .reg .pred go; setp.ne.b32 go, %3, 0; @go cp.async." cache ".shared.global [%0], [%1], 16, %2; }" \
               ::"r"(to), "l"(from.tensor + from.offset), "r"(from.exists ? 16 : 0), "r"(int{is_wanted}))
// clang-format on

/// Starts a copy, which has landed after `commit_copies` and a wait. `Reused` keeps it in L1, for neighbouring taps.
template <bool Reused = false, typename T>
SMELT_DEVICE void copy_chunk(SharedAddress to, Chunk<T> from, bool is_wanted = true) {
#ifndef __CUDACC__
  if (!is_wanted) return;
  emulator::poison(to, kChunkBytes);
  emulator::copies().start([to, words = load_chunk(from)] { store_shared(to, words); });
#elif __CUDA_ARCH__ >= 800
  if constexpr (Reused) SMELT_CP_ASYNC("ca");
  if constexpr (!Reused) SMELT_CP_ASYNC("cg");
#else
  if (is_wanted) store_shared(to, load_chunk(from));
#endif
}

/// For a chunk that was computed instead.
template <bool Reused = false>
SMELT_DEVICE void copy_chunk(SharedAddress to, Words words) {
  store_shared(to, words);
}

/// Ends this thread's group of copies.
SMELT_DEVICE void commit_copies() {
#ifndef __CUDACC__
  emulator::copies().commit();
#elif __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all this thread's groups but the last `Pending`.
template <int Pending>
SMELT_DEVICE void wait_for_own_copies() {
#ifndef __CUDACC__
  emulator::copies().wait(Pending);
#elif __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

/// wgmma reads through the async proxy. So a thread that wrote its tiles needs this before their barrier.
SMELT_DEVICE void fence_async_proxy() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

/// Waits for the whole block's groups but the last `Pending`.
template <int Pending, bool ForWgmma = false>
SMELT_DEVICE void wait_for_copies() {
  wait_for_own_copies<Pending>();
  if constexpr (ForWgmma) fence_async_proxy();
  sync_block();
}

/// The copies of one stage of a pipeline. A main loop starts each, multiplies another stage, and then calls `land`.
/// Where a copy is not wanted, a predicate stops it: a branch would keep the others from mixing with the products.
struct AsyncCopies {
  template <bool Reused, typename T>
  SMELT_DEVICE void start(int /*slot*/, SharedAddress to, Chunk<T> from, bool is_wanted) {
    copy_chunk<Reused>(to, from, is_wanted);
  }
  SMELT_DEVICE void land() {}
};

/// The same without cp.async: the chunks wait in registers, so that their loads overlap the products. One that is
/// not wanted lands as zeros.
template <int Slots>
class StagedCopies {
 public:
  template <bool Reused, typename T>
  SMELT_DEVICE void start(int slot, SharedAddress to, Chunk<T> from, bool is_wanted) {
    words_[slot] = load_chunk(Chunk<T>{from.tensor, from.offset, from.exists && is_wanted});
    places_[slot] = to;
    is_waiting_ = true;
  }

  SMELT_DEVICE void land() {
    if (!is_waiting_) return;
#pragma unroll
    for (int slot = 0; slot < Slots; ++slot) store_shared(places_[slot], words_[slot]);
    is_waiting_ = false;
  }

 private:
  Words words_[Slots];
  SharedAddress places_[Slots];
  bool is_waiting_ = false;
};

template <bool HasAsyncCopy, int Slots>
using StageCopies = If<HasAsyncCopy, AsyncCopies, StagedCopies<Slots>>;

}  // namespace smelt
