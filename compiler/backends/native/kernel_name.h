#pragma once

#include <string>

#include "compiler/ir/program/task.h"

namespace smelt::native {

/// What a task computes, as the start of an identifier for profiles and sources: "conv3x3_add_relu".
std::string descriptive_name(const Task& task);

}  // namespace smelt::native
