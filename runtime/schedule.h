#pragma once

#include <optional>
#include <vector>

#include "runtime/device.h"
#include "runtime/plans.h"

namespace smelt::runtime {

/// The caller's buffers for one run, in the order of the ports.
struct Buffers {
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;
};

/// The device memory that stays the same from run to run.
struct FixedMemory {
  char* arena = nullptr;
  char* weights = nullptr;
  int* fault_word = nullptr;
};

/// One variant's steps, bound to one instance's memory. Only the constructor allocates.
class Schedule {
 public:
  /// Captures the graph, using `stream`. Nothing runs.
  Schedule(Span<Step> steps, const FixedMemory& memory, PlanRunner* plans, cudaStream_t stream);

  /// Launches the first `step_count` steps one by one.
  void enqueue(const Buffers& buffers, cudaStream_t stream, size_t step_count);
  /// Launches the graph, after pointing it at the buffers.
  void replay(const Buffers& buffers, cudaStream_t stream);

 private:
  /// A kernel of the graph that touches the caller's buffers.
  struct CallerNode {
    const Step* step;
    const Kernel* kernel;
    cudaGraphNode_t node;
    std::vector<void*> arguments;  ///< As the graph has them.
  };

  void* resolve(const Address& address, const Buffers& buffers) const;
  /// Fills `arguments_` and `argument_addresses_` for a step.
  void resolve_arguments(const Step& step, const Buffers& buffers);
  void make_tensor_maps(const Step& step, const Kernel& kernel);                                 ///< From `arguments_`.
  void launch(size_t index, const Kernel& kernel, const Buffers& buffers, cudaStream_t stream);  ///< Of that step.

  Span<Step> steps_;
  FixedMemory memory_;
  PlanRunner* plans_;
  std::vector<size_t> bindings_;  ///< By step.
  size_t first_launch_ = 0;       ///< The first step that is not empty.
  bool can_start_early_ = can_start_early();
  alignas(64) char tensor_maps_[4 * 128] = {};
  std::vector<void*> arguments_;
  std::vector<void*> argument_addresses_;  ///< Of each element of `arguments_`, as CUDA takes them.
  std::vector<CallerNode> caller_nodes_;
  std::optional<Graph> graph_;
};

}  // namespace smelt::runtime
