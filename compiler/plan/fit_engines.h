#pragma once

#include <optional>

#include "compiler/plan/lower/lifetimes.h"
#include "compiler/plan/selection.h"

namespace smelt {

std::vector<StepSketch> sketch_steps(const MeasuredGraph& measured, const Selection& selection);

/// Chooses the candidates and their order together with the memory that they take. A workspace that fits under the
/// peak is free. The result is the fastest whose peak of live bytes is within `limit`, or one with a lower peak that is
/// at most 1% slower. Where none is within the limit, it is the one with the lowest peak.
Selection select_with_memory(const MeasuredGraph& measured, const Allowance& allowance, std::optional<int64_t> limit);

}  // namespace smelt
