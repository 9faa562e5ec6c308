// Thread block clusters, whose blocks write each other's shared memory. For sm_90 and later.
#pragma once

#include "kernels/device/mbarrier.cuh"

namespace smelt {

#ifdef __CUDACC__
#define SMELT_CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)

/// The two halves of a barrier across the cluster. What a thread wrote before arriving is seen by all after waiting.
SMELT_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.release.aligned;" ::: "memory"); }
SMELT_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.acquire.aligned;" ::: "memory"); }

/// Much cheaper than cluster_arrive, and shows nothing to the others but fenced mbarriers.
SMELT_DEVICE void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }

/// The same place in another block of the cluster, which must be known to have started.
SMELT_DEVICE SharedAddress in_block(SharedAddress address, int block) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  return address;
}

SMELT_DEVICE void store_remote(SharedAddress to, f32 value) {
  asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(to), "f"(value) : "memory");
}

SMELT_DEVICE void mbarrier_arrive_remote(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Stores in another block, where the bytes then count at an mbarrier.
SMELT_DEVICE void store_async(SharedAddress to, SharedAddress barrier, f32 value) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %2, [%1];" ::"r"(to), "r"(barrier),
               "f"(value)
               : "memory");
}

SMELT_DEVICE void store_async(SharedAddress to, SharedAddress barrier, Vector<f32, 4> v) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
      "r"(barrier), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3])
      : "memory");
}

#else

inline void cluster_arrive() { ++emulator::grid.arrivals[emulator::grid.current]; }
inline void cluster_arrive_relaxed() { cluster_arrive(); }

inline void cluster_wait() {
  emulator::wait_until([] {
    const emulator::Grid& grid = emulator::grid;
    for (int thread = grid.thread_count - 1; thread >= 0; --thread) {
      if (grid.arrivals[thread] < grid.arrivals[grid.current]) return false;
    }
    return true;
  });
  sync_warp();  // The instruction is `aligned`: no lane runs ahead of the others.
}

inline SharedAddress in_block(SharedAddress address, int block) {
  return emulator::grid.shared[block] + (address - shared_memory());
}

inline void store_remote(SharedAddress to, f32 value) { *shared_pointer<f32>(to) = value; }
inline void mbarrier_arrive_remote(SharedAddress barrier) { mbarrier_arrive(barrier); }

template <typename Value>
void store_async(SharedAddress to, SharedAddress barrier, Value value) {
  *shared_pointer<Value>(to) = value;
  emulator::complete_bytes(barrier, sizeof value);
}

#endif

/// Has this block's mbarrier expect `bytes` of store_async in its phase 0. All threads call it, and then cluster_wait
/// before any such store.
SMELT_DEVICE void expect_async_stores(SharedAddress barrier, int bytes) {
  if (thread_in_block() == 0) {
    mbarrier_init(barrier, 1);
    mbarrier_arrive_expecting(barrier, bytes);
    fence_mbarrier_init();
  }
  sync_warp();
  cluster_arrive_relaxed();
}

}  // namespace smelt
