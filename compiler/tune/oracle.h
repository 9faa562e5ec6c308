#pragma once

#include "compiler/backends/backend.h"

namespace smelt {

/// What all candidates of a task are checked against: its plain kernel. For a chain it is the plain kernels of its
/// parts, one after another, with the values between them in the workspace.
Runnable build_oracle(Backend& native, const Task& task);

}  // namespace smelt
