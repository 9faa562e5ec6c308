#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/program/candidate.h"
#include "compiler/ir/program/task.h"

namespace smelt {

/// A candidate that is ready to run on the tuner's device.
struct Runnable {
  Task task;  ///< With the weights in the layout that it reads.
  int64_t workspace_bytes = 0;
  bool deterministic = true;
  std::string plan;  ///< What the plan cache must keep in order to emit it; empty for a native kernel.
  /// Takes a pointer per operand of the task.
  std::function<void(const std::vector<void*>& operands, void* workspace)> enqueue;
};

/// A source of candidates, as the tuner sees it. Both calls may come from several threads at once.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::vector<Candidate> offer(const Task& task) = 0;
  /// Throws an Error where the candidate turns out not to apply.
  virtual Runnable build(const Task& task, const Candidate& candidate) = 0;
};

}  // namespace smelt
