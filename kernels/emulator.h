// Lets a host compiler build the kernels, so that their source can be checked without a GPU.
//
// Clusters, or single blocks, run one after another. Threads that synchronise run as coroutines, and each warp goes as
// far as it can before the next has its turn, so a missing barrier gives a wrong result. So does a wrong pipeline
// depth: an asynchronous copy spoils its target at once and lands only at its wait, and wgmma reads its tiles at its
// wait.
#pragma once

#undef _FORTIFY_SOURCE  // NOLINT(bugprone-reserved-identifier): its longjmp refuses to change stacks.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define SMELT_KERNEL(...) static void
#define SMELT_CLUSTER(blocks)
#define SMELT_DEVICE inline
#define SMELT_CONSTEXPR constexpr
#define SMELT_SHARED static

namespace smelt {

struct TensorLayout;

namespace emulator {

constexpr int kLargestCluster = 8;
constexpr int kMostThreads = 4096;  ///< In a cluster.
constexpr int kStackBytes = 128 * 1024;
constexpr int kGuardBytes = 1024;  ///< Past a block's shared memory, where it must not write.
constexpr int kSharedBytes = 227 * 1024 + kGuardBytes;

/// Fills memory with what is NaN in every float type.
inline void poison(void* first, size_t bytes) { memset(first, 0xff, bytes); }

/// Asynchronous operations that have started. The standard containers would double the time to build a kernel.
class Pending {
 public:
  Pending() = default;
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  ~Pending() { free(entries_); }

  template <typename Operation>
  void start(long key, Operation operation) {
    static_assert(sizeof operation <= sizeof Entry::closure);
    if (count_ == capacity_) {
      capacity_ = 2 * capacity_ + 16;
      void* larger = realloc(entries_, capacity_ * sizeof(Entry));
      if (larger == nullptr) abort();
      entries_ = static_cast<Entry*>(larger);
    }
    Entry& entry = entries_[count_++];
    entry.key = key;
    entry.run = [](void* closure) { (*static_cast<Operation*>(closure))(); };
    memcpy(entry.closure, &operation, sizeof operation);
  }

  /// Carries out those with keys from `first` to `last`, in order.
  void finish(long first, long last) {
    size_t kept = 0;
    for (size_t i = 0; i < count_; ++i) {
      Entry& entry = entries_[i];
      entry.key >= first&& entry.key <= last ? entry.run(entry.closure) : void(entries_[kept++] = entry);
    }
    count_ = kept;
  }
  void finish(long key) { finish(key, key); }
  void clear() { count_ = 0; }

 private:
  struct Entry {
    long key;
    void (*run)(void*);
    alignas(16) char closure[48];
  };

  Entry* entries_ = nullptr;
  size_t count_ = 0;
  size_t capacity_ = 0;
};

/// A thread's operations that complete in groups, as cp.async and wgmma do.
struct Groups {
  Pending pending;
  long committed = 0;

  template <typename Operation>
  void start(Operation operation) {
    pending.start(committed, operation);
  }
  void commit() { ++committed; }
  void wait(int left) { pending.finish(0, committed - left - 1); }
};

enum class State { Ready, Polling, AtWarpBarrier, AtBlockBarrier, Finished };

struct Grid {
  long long blocks;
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
  Groups copies[kMostThreads];
  Groups products[kMostThreads];
  Pending bulk_copies;
  alignas(1024) unsigned char shared[kLargestCluster][kSharedBytes];
  // Switching by these takes no system call, as swapcontext does.
  jmp_buf scheduler;
  jmp_buf threads[kMostThreads];
  alignas(64) char stacks[kMostThreads][kStackBytes];
};
static Grid grid;

inline Groups& copies() { return grid.copies[grid.current]; }
inline Groups& products() { return grid.products[grid.current]; }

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
  grid.bulk_copies.clear();
  for (int thread = 0; thread < count; ++thread) {
    grid.states[thread] = State::Ready;
    grid.arrivals[thread] = 0;
    grid.copies[thread].pending.clear();
    grid.products[thread].pending.clear();
  }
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

/// Converts to whichever type a kernel's parameter has.
struct Argument {
  void** pointers;
  const TensorLayout* layouts;
  int index;

  template <typename T>
  operator T*() const {
    return static_cast<T*>(pointers[index]);
  }
};

template <typename... Parameters, typename... Arguments>
void call(void (*kernel)(Parameters...), void** pointers, const TensorLayout* layouts, Arguments... arguments) {
  if constexpr (sizeof...(Arguments) == sizeof...(Parameters)) {
    kernel(arguments...);
  } else {
    call(kernel, pointers, layouts, arguments..., Argument{pointers, layouts, sizeof...(Arguments)});
  }
}

inline void launch(void (*kernel)(void**), long long blocks, int threads, int cluster, int shared_bytes,
                   void** arguments) {
  grid.kernel = kernel;
  grid.blocks = blocks;
  grid.arguments = arguments;
  grid.block_size = threads;
  grid.thread_count = threads * cluster;
  for (grid.first_block = 0; grid.first_block < blocks; grid.first_block += cluster) {
    for (int block = 0; block < cluster; ++block) poison(grid.shared[block], shared_bytes + kGuardBytes);
    run_cluster();
    for (int i = 0; i < cluster * kGuardBytes; ++i) {
      if (grid.shared[i / kGuardBytes][shared_bytes + i % kGuardBytes] != 0xff) abort();  // It would fault on a GPU.
    }
  }
}

inline int block_in_cluster() { return grid.current / grid.block_size; }

/// The values of all lanes of this warp. They last until the next call but one.
template <typename T>
const T* of_all_lanes(T value) {
  static T values[2][kMostThreads];
  static bool turns[kMostThreads / 32];
  const int thread = grid.current;
  if (thread % 32 == 0) turns[thread / 32] = !turns[thread / 32];
  T* current = values[turns[thread / 32]];
  current[thread] = value;
  pause(State::AtWarpBarrier);
  return current + (thread - thread % 32);
}

}  // namespace emulator

inline int thread_in_block() { return emulator::grid.current % emulator::grid.block_size; }
inline int block_in_grid() { return emulator::grid.first_block + emulator::block_in_cluster(); }
inline void sync_block() { emulator::pause(emulator::State::AtBlockBarrier); }
inline void sync_warp() { emulator::pause(emulator::State::AtWarpBarrier); }
inline unsigned shuffle_xor(unsigned word, int mask) {
  return emulator::of_all_lanes(word)[emulator::grid.current % 32 ^ mask];
}
inline unsigned ballot(bool holds) {
  const bool* votes = emulator::of_all_lanes(holds);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= static_cast<unsigned>(votes[lane]) << lane;
  return bits;
}
inline bool any_in_block(bool holds) {
  static int votes[emulator::kLargestCluster];
  int& count = votes[emulator::block_in_cluster()];
  count += holds;
  sync_block();
  const bool any = count > 0;
  sync_block();
  count -= holds;
  sync_block();
  return any;
}
inline int count_bits(unsigned word) { return __builtin_popcount(word); }
inline void atomic_max(int& stored, int value) { stored = value > stored ? value : stored; }

inline float float_of_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned bits_of_float(float value) { return __builtin_bit_cast(unsigned, value); }
inline float f16_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short float_to_f16(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}

}  // namespace smelt
