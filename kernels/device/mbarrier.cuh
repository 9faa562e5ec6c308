// mbarriers: barriers in shared memory that count arrivals and bytes. For sm_90 and later.
//
// A phase ends when the set number of threads have arrived, and all the bytes that they announced have landed. Phases
// are told apart by their parity. A new barrier is in phase 0, so waiting for phase 1 does not block.
#pragma once

#include "kernels/device/tile.cuh"

namespace smelt {

constexpr int kMbarrierBytes = 8;

#ifdef __CUDACC__

/// Other threads may use it after a barrier across the block or the cluster.
SMELT_DEVICE void mbarrier_init(SharedAddress barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Shows the barriers that this thread created to TMA and the cluster.
SMELT_DEVICE void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

SMELT_DEVICE void mbarrier_arrive(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

SMELT_DEVICE void mbarrier_arrive_expecting(SharedAddress barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// clang-format off
SMELT_DEVICE void mbarrier_wait(SharedAddress barrier, int parity) {
#ifdef __CUDACC_RTC__
  // The tuner's kernels give up after some seconds, so that a faulty one cannot hang the GPU.
  asm volatile("{ .reg .pred done; .reg .u64 end, now;"
               "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @done bra DONE;"
               "mov.u64 end, %%clock64; add.u64 end, end, 8000000000;"
               "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @done bra DONE;"
               "mov.u64 now, %%clock64; setp.lt.u64 done, now, end; @done bra AGAIN; trap; DONE: }"
               ::"r"(barrier), "r"(parity) : "memory");
#else
  asm volatile("{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra AGAIN; }"
               ::"r"(barrier), "r"(parity) : "memory");
#endif
}
// clang-format on

#else

namespace emulator {

struct Mbarrier {
  u8 parity;
  u8 arrivals;
  i16 missing;
  int bytes;

  void add(int threads, int announced) {
    missing -= threads;
    bytes += announced;
    if (missing == 0 && bytes == 0) *this = {static_cast<u8>(parity ^ 1), arrivals, arrivals, 0};
  }
};

/// Under which the TMA copies that end at a barrier are kept, until a thread waits there.
inline long key_of(SharedAddress barrier) { return barrier - grid.shared[0]; }
inline void complete_bytes(SharedAddress barrier, int bytes) { shared_pointer<Mbarrier>(barrier)->add(0, -bytes); }

}  // namespace emulator

inline void mbarrier_init(SharedAddress barrier, int arrivals) {
  *shared_pointer<emulator::Mbarrier>(barrier) = {0, static_cast<u8>(arrivals), static_cast<i16>(arrivals), 0};
}
inline void fence_mbarrier_init() {}
inline void mbarrier_arrive_expecting(SharedAddress barrier, int bytes) {
  shared_pointer<emulator::Mbarrier>(barrier)->add(1, bytes);
}
inline void mbarrier_arrive(SharedAddress barrier) { mbarrier_arrive_expecting(barrier, 0); }

inline void mbarrier_wait(SharedAddress barrier, int parity) {
  const emulator::Mbarrier& state = *shared_pointer<emulator::Mbarrier>(barrier);
  emulator::wait_until([&] {
    if (state.parity == parity && state.missing == 0) emulator::grid.bulk_copies.finish(emulator::key_of(barrier));
    return state.parity != parity;
  });
}

#endif

}  // namespace smelt
