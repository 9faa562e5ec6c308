#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/program/options.h"
#include "compiler/ir/reference/compare.h"

namespace smelt {

/// The default relative tolerance of a precision, or that of a half type which the model itself computes in, if larger.
double default_tolerance(Precision precision, const Graph& graph);

}  // namespace smelt
