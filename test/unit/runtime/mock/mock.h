// A CUDA runtime on the CPU. As on a GPU, work waits on its stream until somebody synchronises.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

struct CUctx_st {
  int device = 0;
  std::atomic<bool> active = false;
};

namespace mock {

using Work = std::function<void()>;
using Context = CUctx_st;

/// What libcuda.so.1 keeps for the whole process.
struct Driver {
  Context* retain_primary(int device) {
    primaries[device].active = true;
    return &primaries[device];
  }

  std::vector<Context*>& (*stack)();  ///< The calling thread's contexts, the current one last.
  Context primaries[2] = {{0}, {1}};
};

/// The machine. Its defaults come from MOCK_DRIVER, MOCK_DEVICES, MOCK_SM and MOCK_MULTIPROCESSORS.
struct Machine {
  Machine();

  int driver;
  int devices;
  int sm;
  int multiprocessors;
  /// The function of this name fails, once, after `calls_before_failure` more calls.
  std::string failing_function;
  int calls_before_failure = 0;
};

struct Counts {
  std::atomic<int> created = 0;  ///< Allocations, streams, events and graphs.
  std::atomic<int> destroyed = 0;
  std::atomic<int> kernel_launches = 0;
  std::atomic<int> early_launches = 0;
  std::atomic<int> graph_launches = 0;
  std::atomic<int> node_updates = 0;
  std::atomic<Context*> last_launch_context = nullptr;
};

Driver& driver();
Machine& machine();
Counts& counts();

}  // namespace mock

struct CUgraphNode_st {
  size_t position;
  mock::Work work;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

struct CUstream_st {
  void submit(mock::Work work) {
    const std::scoped_lock lock(mutex);
    if (capture == nullptr) return pending.push_back(std::move(work));
    last_node = &capture->nodes.emplace_back(CUgraphNode_st{capture->nodes.size(), std::move(work)});
  }

  /// Runs the work up to a position, counted from the stream's creation.
  void drain(size_t position = SIZE_MAX) {
    const std::scoped_lock lock(mutex);
    while (done < position && !pending.empty()) {
      const mock::Work work = std::move(pending.front());
      pending.pop_front();
      ++done;
      work();
    }
  }

  std::recursive_mutex mutex;
  std::deque<mock::Work> pending;
  size_t done = 0;
  CUgraph_st* capture = nullptr;
  CUgraphNode_st* last_node = nullptr;
};
