#pragma once

#include "compiler/passes/pipeline.h"

namespace smelt {

/// Today's passes, with the changes since smelt 0.1 taken back, so that they give the weights that its libraries read.
/// They serve only `refit` and the recognition of its tuning records: some of those changes corrected wrong results.
std::vector<Pass> pipeline_of_first_release(const Graph& graph, const PipelineOptions& options);

}  // namespace smelt
