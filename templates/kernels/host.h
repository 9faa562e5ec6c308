// Lets a host compiler build the native kernels, so that their source can be checked without a GPU.
// Clusters, or single blocks, run one after another. Threads that synchronise run as coroutines, and each warp goes as
// far as it can before the next has its turn, so a missing barrier gives a wrong result.
#pragma once

#undef _FORTIFY_SOURCE  // NOLINT(bugprone-reserved-identifier): its longjmp refuses to change stacks.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define SMELT_KERNEL(threads) static void
#define SMELT_KERNEL_FITTING(threads, blocks) static void
#define SMELT_CLUSTER(blocks)
#define SMELT_DEVICE inline
#define SMELT_SHARED static

namespace smelt {
namespace host {

constexpr int kLargestCluster = 8;
constexpr int kMostThreads = 4096;  ///< In a cluster.
constexpr int kStackBytes = 128 * 1024;

enum class State { Ready, Polling, AtWarpBarrier, AtBlockBarrier, Finished };

struct Grid {
  int first_block;
  int block_size;
  int current;  ///< A thread, counted through the cluster.
  bool has_progressed;
  void (*kernel)(void**);
  void** arguments;
  State states[kMostThreads];
  int arrivals[kMostThreads];  ///< At the cluster's barrier.
  int thread_count;
  int coroutine_count;
  // Switching by these takes no system call, as swapcontext does.
  jmp_buf scheduler;
  jmp_buf threads[kMostThreads];
  alignas(64) char stacks[kMostThreads][kStackBytes];
};
static Grid grid;

inline void pause(State state) {
  grid.states[grid.current] = state;
  if (_setjmp(grid.threads[grid.current]) == 0) _longjmp(grid.scheduler, 1);
}

/// A coroutine serves the same thread of every cluster.
inline void serve() {
  for (;; pause(State::Finished)) grid.kernel(grid.arguments);
}

template <typename Condition>
void wait_until(Condition is_met) {
  while (!is_met()) pause(State::Polling);
  grid.has_progressed = true;
}

/// Runs a thread until it waits or ends.
inline void resume(int thread) {
  const State state = grid.states[thread];
  if (state > State::Polling) return;
  grid.current = thread;
  grid.has_progressed = grid.has_progressed || state != State::Polling;
  if (_setjmp(grid.scheduler) != 0) return;
  if (grid.current < grid.coroutine_count) _longjmp(grid.threads[grid.current], 1);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {grid.stacks[grid.coroutine_count++], 0, kStackBytes};
  makecontext(&start, serve, 0);
  setcontext(&start);
}

/// Opens a barrier if all of these threads that have not ended are at it.
inline bool open_barrier(int first, int count, State barrier) {
  bool is_needed = false;
  for (int thread = first; thread < first + count; ++thread) {
    if (grid.states[thread] != barrier && grid.states[thread] != State::Finished) return false;
    is_needed = is_needed || grid.states[thread] == barrier;
  }
  for (int thread = first; thread < first + count; ++thread) {
    if (grid.states[thread] == barrier) grid.states[thread] = State::Ready;
  }
  return is_needed;
}

inline void run_cluster() {
  const int count = grid.thread_count;
  for (int thread = 0; thread < count; ++thread) grid.states[thread] = State::Ready, grid.arrivals[thread] = 0;
  resume(0);
  if (grid.states[0] == State::Finished) {  // Then no thread synchronises, and none needs a stack.
    for (grid.current = 1; grid.current < count; ++grid.current) grid.kernel(grid.arguments);
    return;
  }
  do {
    grid.has_progressed = false;
    for (int warp = 0; warp < count; warp += 32) {
      do {
        for (int thread = warp; thread < warp + 32; ++thread) resume(thread);
      } while (open_barrier(warp, 32, State::AtWarpBarrier));
    }
    for (int block = 0; block < count; block += grid.block_size) {
      if (open_barrier(block, grid.block_size, State::AtBlockBarrier)) grid.has_progressed = true;
    }
  } while (grid.has_progressed);
  for (int thread = 0; thread < count; ++thread) {
    if (grid.states[thread] != State::Finished) abort();  // It would hang a GPU.
  }
}

/// Converts to whichever pointer type a kernel's parameter has.
struct Pointer {
  void* address;

  template <typename T>
  operator T*() const {
    return static_cast<T*>(address);
  }
};

inline void launch(void (*kernel)(void**), long long blocks, int threads, int cluster, void** arguments) {
  grid.kernel = kernel;
  grid.arguments = arguments;
  grid.block_size = threads;
  grid.thread_count = threads * cluster;
  for (grid.first_block = 0; grid.first_block < blocks; grid.first_block += cluster) run_cluster();
}

inline int block_in_cluster() { return grid.current / grid.block_size; }

}  // namespace host

inline int thread_in_block() { return host::grid.current % host::grid.block_size; }
inline int block_in_grid() { return host::grid.first_block + host::block_in_cluster(); }
inline void sync_block() { host::pause(host::State::AtBlockBarrier); }
inline void sync_warp() { host::pause(host::State::AtWarpBarrier); }

inline unsigned shuffle_xor(unsigned word, int mask) {
  static unsigned words[host::kMostThreads];
  words[host::grid.current] = word;
  sync_warp();
  word = words[host::grid.current ^ mask];
  sync_warp();
  return word;
}

inline float float_of_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned bits_of_float(float value) { return __builtin_bit_cast(unsigned, value); }
inline float f16_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short float_to_f16(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}

}  // namespace smelt
