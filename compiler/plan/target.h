#pragma once

#include "compiler/plan/options.h"
#include "compiler/tune/session.h"

namespace smelt {

/// Settles which GPU and cuDNN to compile for, from the flags, this machine and the records, and opens those records.
TuningSession open_tuning_session(const CompileOptions& options);

}  // namespace smelt
