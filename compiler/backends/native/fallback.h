#pragma once

#include <optional>
#include <string>

#include "compiler/ir/program/gpu_model.h"
#include "compiler/ir/program/options.h"
#include "compiler/ir/program/task.h"

namespace smelt::native {

/// Why no tensor-core kernel takes a Conv, MatMul or Attention, as a clause for people. Nothing where one does.
std::optional<std::string> why_fallback(const Task& task, const GpuModel& gpu, Precision precision);

}  // namespace smelt::native
