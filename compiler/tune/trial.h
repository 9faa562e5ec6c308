#pragma once

#include <map>

#include "compiler/backends/backend.h"
#include "compiler/tune/guarded_buffer.h"
#include "compiler/tune/inspector.h"

namespace smelt {

/// Checks and times the candidates for one task, on one set of inputs.
///
/// A method that finds the device broken throws DeviceLost, and the process must end.
class Trial {
 public:
  struct DeviceLost {
    std::string reason;
  };

  /// Throws EnvironmentError where the task's tensors do not fit the device.
  Trial(Device& device, Inspector& inspector, const Task& task);

  /// Runs the plain kernel, whose outputs all candidates must then give.
  void learn_expected(const Runnable& plain);

  /// Fills in all but the candidate and its libraries. One that is far slower than `time_to_beat` is timed roughly.
  Measurement measure(const Runnable& runnable, double time_to_beat);

 private:
  struct Input {
    GuardedBuffer buffer;
    uint64_t checksum = 0;
  };
  /// A large output waits on the host and comes back in tiles, so that tuning needs little more memory than running.
  struct Expected {
    Device::Memory on_device;
    std::vector<std::byte> on_host;
  };

  GuardedBuffer allocate(size_t operand) const;
  Input& input(const Task& arranged, int operand);
  std::vector<void*> pointers(const Task& arranged);
  void finish() const;

  /// Each gives what is wrong, or "".
  std::string run_and_check(const Runnable& runnable, const GuardedBuffer& workspace, std::optional<int> overwritten);
  std::string compare_output(size_t output) const;

  /// The mean over the bounds and the shorter lengths.
  double time(const Runnable& runnable, const GuardedBuffer& workspace, double time_to_beat);
  double time_on(const std::vector<void*>& operands, const Runnable& runnable, const GuardedBuffer& workspace,
                 double time_to_beat);

  Device& device_;
  Inspector& inspector_;
  const Task& task_;
  std::map<std::pair<int, Dims>, Input> inputs_;  ///< By operand and strides.
  std::vector<GuardedBuffer> outputs_;
  std::vector<Expected> expected_;
  std::vector<GuardedBuffer> shorter_lengths_;
  Device::Memory weight_copies_;
};

/// The relative L2 error that one step may have against the plain kernel. Any one element may be 10 times as far off.
double step_tolerance(const Task& task);

}  // namespace smelt
