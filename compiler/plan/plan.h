#pragma once

#include "compiler/ir/program/variant.h"
#include "compiler/plan/assemble.h"
#include "compiler/plan/library_choice.h"
#include "compiler/plan/options.h"

namespace smelt {

/// All that is decided by measuring: the layouts, the splits, the libraries, the candidates and the arena.
struct Plan {
  MeasuredGraph measured;
  std::vector<LibraryOption> library_options;
  Selection selection;
  Draft draft;
  Lowering lowering;
  std::string row_dependence;
};

/// Takes an imported graph. Throws InputError where no plan fits `options.max_memory`.
Plan plan_program(Graph graph, const CompileOptions& options, TuningSession& session);

/// Whether enough of a timed selection goes to convolutions that may be faster with their channels first.
bool channels_first_may_win(const MeasuredGraph& measured, const Selection& selection, Precision precision);

}  // namespace smelt
