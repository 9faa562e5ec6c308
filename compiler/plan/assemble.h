#pragma once

#include "compiler/plan/lower/allocate.h"
#include "compiler/plan/selection.h"

namespace smelt {

/// A program whose steps and arena are settled, but which has no code or weights yet.
struct Draft {
  Program program;
  StepOperands operands;
};

/// Cheap enough to be tried for several selections.
Draft draft_program(const MeasuredGraph& measured, const Selection& selection);

/// Generates the kernels, and lays out the weights as each step wants them.
void arrange_weights(const Graph& graph, Draft& draft);

/// Arranges the weights, fetches the plans and finds the dependencies.
Program complete_program(const Graph& graph, Draft draft, TuningSession& session);

}  // namespace smelt
