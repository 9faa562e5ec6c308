// What a plugin's kernel starts with. In the emulator, also the parts of CUDA that it may use.
#pragma once

#include "kernels/device/common.cuh"

#ifndef __CUDACC__
// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.
#define __host__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define threadIdx (smelt::emulator::Place{static_cast<unsigned>(smelt::thread_in_block()), 0, 0})
#define blockIdx (smelt::emulator::Place{static_cast<unsigned>(smelt::block_in_grid()), 0, 0})
#define blockDim (smelt::emulator::Place{static_cast<unsigned>(smelt::emulator::grid.block_size), 1, 1})
#define gridDim (smelt::emulator::Place{static_cast<unsigned>(smelt::emulator::grid.blocks), 1, 1})
#endif

namespace smelt {

#ifndef __CUDACC__
namespace emulator {

struct Place {
  unsigned x, y, z;
};

/// Threads take turns only at barriers, so any update is atomic.
template <typename T>
T exchange(T* place, T value) {
  const T old = *place;
  *place = value;
  return old;
}

}  // namespace emulator

template <typename A, typename B>
auto min(A a, B b) {
  return b < a || a != a ? b : a;
}
template <typename A, typename B>
auto max(A a, B b) {
  return b > a || a != a ? b : a;
}
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline int __popc(unsigned word) { return count_bits(word); }
inline void __syncthreads() { sync_block(); }
inline void __syncwarp() { sync_warp(); }
inline unsigned __ballot_sync(unsigned /*all*/, bool holds) { return ballot(holds); }

template <typename T>
T __shfl_sync(unsigned /*all*/, T value, int lane) {
  return emulator::of_all_lanes(value)[lane & 31];
}
template <typename T>
T __shfl_xor_sync(unsigned all, T value, int mask) {
  return __shfl_sync(all, value, lane_in_warp() ^ mask);
}
template <typename T>
T __shfl_down_sync(unsigned all, T value, int distance) {
  return __shfl_sync(all, value, lane_in_warp() + (lane_in_warp() + distance < 32 ? distance : 0));
}
template <typename T>
T __shfl_up_sync(unsigned all, T value, int distance) {
  return __shfl_sync(all, value, lane_in_warp() - (lane_in_warp() >= distance ? distance : 0));
}

template <typename T, typename Value>
T atomicAdd(T* place, Value value) {
  return emulator::exchange<T>(place, *place + value);
}
template <typename T, typename Value>
T atomicMin(T* place, Value value) {
  return emulator::exchange<T>(place, min(*place, value));
}
template <typename T, typename Value>
T atomicMax(T* place, Value value) {
  return emulator::exchange<T>(place, max(*place, value));
}
// NOLINTEND(bugprone-reserved-identifier)
#endif

SMELT_DEVICE void start_plugin() {
  wait_for_inputs();
#ifndef __CUDACC__
  sync_block();  // The emulator takes a first thread that never waits to mean that none does.
#endif
}

}  // namespace smelt
