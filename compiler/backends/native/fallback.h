#pragma once

#include <optional>
#include <string>

#include "compiler/ir/program/candidate.h"
#include "compiler/ir/program/gpu_model.h"
#include "compiler/ir/program/options.h"
#include "compiler/ir/program/task.h"

namespace smelt::native {

/// Whether a task has so much arithmetic that a fallback kernel would show.
bool is_heavy(const Task& task);

/// Whether a kernel of a Conv or MatMul reads its operands from global memory for each product.
bool is_untiled(const Candidate& candidate);

/// Why no tensor-core kernel takes a Conv, MatMul or Attention, as a clause for people. Nothing where one does.
std::optional<std::string> why_fallback(const Task& task, const GpuModel& gpu, Precision precision);

}  // namespace smelt::native
