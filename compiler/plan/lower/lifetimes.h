#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/ir/program/program.h"
#include "compiler/plan/memory/packing.h"

namespace smelt {

/// As much of a step as decides its memory. It borrows, so that many plans can be compared cheaply.
struct StepSketch {
  const Task* task = nullptr;
  const std::vector<ValueId>* operands = nullptr;  ///< The laid-out graph's value behind each operand of the task.
  const Measurement* choice = nullptr;
};

/// The buffers of an arena, still without offsets.
struct Lifetimes {
  std::vector<ArenaBuffer> buffers;
  std::unordered_map<ValueId, int> buffer_of;  ///< By the value that is the storage.
  std::vector<int64_t> loads;                  ///< The live bytes during each step.
  int64_t peak = 0;

  memory::Problem problem() const;
};

/// The activations and workspaces of steps that run in this order. A result takes the place of an input that dies in
/// the same step, where the step's candidate allows it.
Lifetimes find_lifetimes(const Graph& graph, const std::vector<StepSketch>& steps);

/// Positions in `steps`, in an order that respects their dataflow. It is the given order unless another has a lower
/// peak. The best order is NP-hard to find; this tries two that take near linear time.
std::vector<int> order_for_memory(const Graph& graph, const std::vector<StepSketch>& steps);

}  // namespace smelt
