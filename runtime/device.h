// The CUDA runtime's objects, with owners and errors.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

#include "runtime/error.h"

namespace smelt::runtime {

/// Throws an Error that says "cannot <action>".
void check(cudaError_t result, const char* action);

template <auto Destroy>
struct Destroyer {
  template <typename T>
  void operator()(T* object) const {
    Destroy(object);
  }
};
template <typename Pointer, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, Destroyer<Destroy>>;

using DeviceMemory = Owned<char*, cudaFree>;
/// Pinned host memory that the GPU reaches by the same address, so reading what a kernel stored there needs no copy.
using MappedWords = Owned<int*, cudaFreeHost>;
using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

/// Null for 0 bytes. `purpose` completes "cannot allocate N bytes for".
DeviceMemory allocate(size_t bytes, const char* purpose);
MappedWords allocate_mapped(size_t count);  ///< They start as 0.
/// A stream that does not synchronise with the default stream.
Stream create_stream();
/// An event that orders streams, and keeps no time.
Event create_event();
/// Between host and device, either way.
void copy(void* to, const void* from, size_t bytes, cudaStream_t stream);
bool is_capturing(cudaStream_t stream);

/// Throws unless a driver is installed that this CUDA runtime works with.
void check_driver();
/// Gives `requested`, or the thread's current device for -1. Throws unless that GPU runs machine code for `sm`,
/// or with `exact` has that very compute capability.
int choose_device(int requested, int sm, bool exact);
/// A kernel must ask for more than 48 KiB, its static arrays included. Steps may share a kernel, so limits only grow.
void reserve_shared_bytes(const void* kernel, unsigned bytes, int device);
int count_multiprocessors(int device);
/// Whether graphs record programmatic dependent launches: from CUDA 12.3 on, in the toolkit and in the driver.
bool can_start_early();

/// A recording of the work that was put on a stream, ready to launch.
class Graph {
 public:
  template <typename Enqueue>
  Graph(cudaStream_t stream, const Enqueue& enqueue) {
    // Relaxed, since cuDNN may load code or create helpers when it first runs a plan.
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "begin a graph capture");
    try {
      enqueue();
    } catch (...) {
      end_capture(stream);
      throw;
    }
    check(end_capture(stream), "capture the graph");
    instantiate(stream);
  }

  /// The node of the kernel that was launched last on a capturing stream.
  static cudaGraphNode_t last_node(cudaStream_t stream);

  /// Affects later launches only.
  void update(cudaGraphNode_t node, const cudaKernelNodeParams& parameters);
  void launch(cudaStream_t stream) const;

 private:
  cudaError_t end_capture(cudaStream_t stream);
  void instantiate(cudaStream_t stream);

  Owned<cudaGraph_t, cudaGraphDestroy> recording_;  // Owns the nodes that `update` names.
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace smelt::runtime
