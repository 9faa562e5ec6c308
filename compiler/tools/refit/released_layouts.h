#pragma once

#include "compiler/ir/program/candidate.h"
#include "compiler/ir/program/task.h"

namespace smelt {

/// The strides in which smelt 0.1 laid out a weight, an operand of a task, for a candidate. Nothing for a kernel that
/// it did not have.
///
/// Its manifests do not record strides, and the libraries that it built take no others. So this must never change,
/// whatever today's kernels want.
std::optional<Dims> strides_in_first_release(const Task& task, const Candidate& candidate, size_t operand);

}  // namespace smelt
