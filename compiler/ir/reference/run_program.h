#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/program/program.h"

namespace smelt::reference {

/// What memory starts as. All ones is NaN in every float type.
constexpr std::byte kGarbage{0xff};

/// Runs one step, given the first element of each operand of its task. `workspace` is null where it has none.
using StepRunner = std::function<void(const Step&, const std::vector<std::byte*>& operands, std::byte* workspace)>;

/// Sees the outputs of each step, by its position in Program::steps, as they lie in memory after it ran. `is_needed` is
/// the mask of the first one's limits, if it has any.
using StepObserver =
    std::function<void(int step, const std::vector<Tensor>& outputs, const std::optional<Tensor>& is_needed)>;

struct RunOptions {
  /// Runs the steps in a random order that respects Step::after, instead of in the given one.
  std::optional<uint64_t> shuffle_seed;
  StepObserver observer;
  /// Replaces the evaluation of each step's graph. Every buffer starts at a multiple of kBufferAlignment.
  StepRunner runner;
};

/// The outputs of a Program, computed inside host copies of its arena, its weights and the caller's buffers. The
/// arena and the outputs start as garbage, and a workspace is garbage before and after its step, so a wrong offset,
/// stride, alias or missing dependency changes the result.
///
/// Throws an InternalError that names the step where an operand is misaligned or leaves its buffer, or where a step
/// writes over weights, over the caller's inputs, or over an input of its own that its candidate needs intact.
std::vector<Tensor> run_program(const Program& program, const std::vector<Tensor>& inputs,
                                const RunOptions& options = {});

}  // namespace smelt::reference
