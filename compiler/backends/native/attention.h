#pragma once

#include "compiler/program/task.h"

namespace smelt::native {

/// The elements of a row of an Attention's operand that one aligned access can take.
int64_t row_lanes(const Task& task, ValueId operand);

}  // namespace smelt::native
