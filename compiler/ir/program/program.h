#pragma once

#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/program/candidate.h"
#include "compiler/ir/program/gpu_model.h"
#include "compiler/ir/program/options.h"
#include "compiler/ir/program/task.h"
#include "kernels/tensor_layout.h"

namespace smelt {

/// A native kernel, launched on a one-dimensional grid. Its parameters are pointers: the task's operands in order, then
/// the workspace if the step has one, then the fault word if it reports faults. Last come its tensor maps, if any.
struct KernelCode {
  std::string name;    ///< Of the `__global__` function. Steps with equal names share the kernel.
  std::string source;  ///< Defines that function and its Op. It may stand in `smelt` or any namespace inside that.
  std::string header;  ///< What must be included first, if anything, such as "kernels/families/map.cuh".
  int64_t blocks = 1;
  int64_t threads = 1;
  int64_t shared_bytes = 0;  ///< Dynamic shared memory.
  /// The kernel stores 1 in an `int` when it meets an index that is out of range. Nothing else touches that word.
  bool reports_faults = false;
  /// The kernel waits for its predecessors itself, so it may be launched with programmatic stream serialisation.
  bool launches_early = false;
  /// It then holds what its products multiply, and an Attention's result, in their storage types. Any other value
  /// inside a step stays in its compute type.
  bool uses_tensor_cores = false;
  int64_t cluster = 1;  ///< The blocks that run side by side. The source says so too.
  std::vector<TensorLayout> tensor_maps;

  /// `tensor_maps` as the elements of a C++ array, one a line.
  std::string tensor_map_source() const;
};

/// The kernels of one step, in order. All get the same arguments, though not all need declare the fault word.
using Launches = std::vector<KernelCode>;

bool reports_faults(const Launches& launches);

/// A cuDNN execution plan. Its tensors have the unique ids 1, 2, ...: first `arguments`, then `scalars`.
struct PlanCode {
  struct Argument {
    int operand = 0;
    int64_t offset = 0;  ///< Bytes past the operand's first element.
  };

  std::string json;  ///< CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, without a final NUL. Steps may share one.
  std::vector<Argument> arguments;
  std::vector<float> scalars;  ///< Passed by value, through host pointers.
};

/// Where an operand's first element lies.
struct Address {
  enum class Space : uint8_t { Arena, Weights, Input, Output };

  Space space = Space::Arena;
  int port = 0;        ///< Which input or output.
  int64_t offset = 0;  ///< In bytes.
};

struct Step {
  Task task;
  std::vector<Origin> origins;
  Measurement choice;
  std::string reason;               ///< Why it won, as one line for people.
  std::vector<Measurement> others;  ///< The candidates for the same task that lost or were rejected.
  std::variant<Launches, PlanCode> code;

  std::vector<Address> addresses;  ///< One per operand of the task.
  int64_t workspace_offset = 0;    ///< In the arena, where `choice.workspace_bytes` is not 0.
  /// Earlier steps that must have finished: with theirs in turn, all that write what this one reads or that touch
  /// bytes which it writes.
  std::vector<int> after;

  /// Whether it is a native kernel of which KernelCode::uses_tensor_cores holds.
  bool uses_tensor_cores() const;
};

/// An input or output as the caller sees it: row-major, in the model's own type.
struct ProgramPort {
  std::string name;
  DType type = DType::F32;
  Shape shape;
};

/// A part of the arena, for reports.
struct ArenaBuffer {
  std::string label;
  int64_t offset = 0;
  int64_t bytes = 0;
  int first_step = 0;
  int last_step = 0;  ///< Inclusive.
  bool is_workspace = false;
};

/// The cuDNN that a program's plans were built with, and restore on.
struct CudnnInstall {
  int64_t version = 0;  ///< As cudnnGetVersion gives it, such as 91900.
  std::string library_directory;
  std::string include_directory;
  std::vector<std::string> library_paths;  ///< Where each file that the steps load was found.
};

/// Everything that was decided for a model. Running the steps in order, or in any order that respects their `after`,
/// computes the outputs whatever the arena held before.
struct Program {
  std::string name;  ///< A C identifier.
  GpuModel target;
  Precision precision = Precision::TF32;
  std::string gpu;                      ///< The name of the GPU that it was tuned on; empty where nothing was tuned.
  CudnnSet cudnn_set = CudnnSet::None;  ///< Never Auto. None exactly where no step has a PlanCode.
  CudnnInstall cudnn;

  std::vector<ProgramPort> inputs;
  std::vector<ProgramPort> outputs;
  std::shared_ptr<const Lengths> lengths;  ///< As the graph's. The port of a state then has the shape of its capacity.
  std::vector<Step> steps;

  Tensor weights;  ///< Bytes, as they lie on the device.
  std::vector<ArenaBuffer> buffers;
  int64_t arena_bytes = 0;
  int64_t arena_lower_bound_bytes = 0;  ///< The peak of live bytes.
};

}  // namespace smelt
