// Blocks that run side by side and write each other's shared memory. For sm_90 and later.
#pragma once

#include "barrier.cuh"

namespace smelt {

#ifdef __CUDACC__
#define SMELT_CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)

/// The two halves of a barrier across the cluster. What a thread wrote before arriving is seen by all after waiting.
SMELT_DEVICE void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.release.aligned;" ::: "memory"); }
SMELT_DEVICE void await_cluster() { asm volatile("barrier.cluster.wait.acquire.aligned;" ::: "memory"); }

/// Much cheaper than arrive_in_cluster, and shows nothing to the others but published barriers.
SMELT_DEVICE void check_in() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }

/// The same place in another block of the cluster, which must be known to have started.
SMELT_DEVICE SharedAddress in_block(SharedAddress address, int block) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  return address;
}

SMELT_DEVICE void send(SharedAddress to, f32 value) {
  asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(to), "f"(value) : "memory");
}

/// Stores in another block, where the bytes then count as landed at a barrier.
SMELT_DEVICE void post(SharedAddress to, SharedAddress barrier, f32 value) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %2, [%1];" ::"r"(to), "r"(barrier),
               "f"(value)
               : "memory");
}

SMELT_DEVICE void post(SharedAddress to, SharedAddress barrier, Vector<f32, 4> v) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
      "r"(barrier), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3])
      : "memory");
}

#else

inline void check_in() { ++host::grid.arrivals[host::grid.current]; }

inline void await_cluster() {
  host::wait_until([] {
    const host::Grid& grid = host::grid;
    for (int thread = grid.thread_count - 1; thread >= 0; --thread) {
      if (grid.arrivals[thread] < grid.arrivals[grid.current]) return false;
    }
    return true;
  });
}

inline SharedAddress in_block(SharedAddress address, int block) {
  return address + (block - host::block_in_cluster()) * kSharedBytes;
}

template <typename Value>
void post(SharedAddress to, SharedAddress barrier, Value value) {
  *shared_pointer<Value>(to) = value;
  land(barrier, sizeof value);
}

#endif

/// Has this block's barrier expect `bytes` of posts in its phase 0. All threads call it, and await_cluster before any
/// posts.
SMELT_DEVICE void open_mailbox(SharedAddress barrier, int bytes) {
  if (thread_in_block() == 0) {
    create_barrier(barrier, 1);
    arrive_expecting(barrier, bytes);
    publish_barriers();
  }
  sync_warp();
  check_in();
}

}  // namespace smelt
