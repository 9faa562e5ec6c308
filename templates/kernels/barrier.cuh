// Barriers in shared memory that count arrivals and bytes. For sm_90 and later.
//
// A phase ends when the set number of threads have arrived, and all the bytes that they announced have landed. Phases
// are told apart by their parity. A new barrier is in phase 0, so waiting for phase 1 does not block.
#pragma once

#include "tensor_core.cuh"

namespace smelt {

constexpr int kBarrierBytes = 8;

#ifdef __CUDACC__

/// Other threads may use it after a barrier across the block or the cluster.
SMELT_DEVICE void create_barrier(SharedAddress barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Shows the barriers that this thread created to the copy engine and the cluster.
SMELT_DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

SMELT_DEVICE void arrive(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

SMELT_DEVICE void arrive_expecting(SharedAddress barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// clang-format off
SMELT_DEVICE void await_phase(SharedAddress barrier, int parity) {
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

struct HostBarrier {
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

inline void create_barrier(SharedAddress barrier, int arrivals) {
  *shared_pointer<HostBarrier>(barrier) = {0, static_cast<u8>(arrivals), static_cast<i16>(arrivals), 0};
}
inline void publish_barriers() {}
inline void arrive(SharedAddress barrier) { shared_pointer<HostBarrier>(barrier)->add(1, 0); }
inline void arrive_expecting(SharedAddress barrier, int bytes) { shared_pointer<HostBarrier>(barrier)->add(1, bytes); }
inline void land(SharedAddress barrier, int bytes) { shared_pointer<HostBarrier>(barrier)->add(0, -bytes); }
inline void await_phase(SharedAddress barrier, int parity) {
  host::wait_until([&] { return shared_pointer<HostBarrier>(barrier)->parity != parity; });
}

#endif

}  // namespace smelt
