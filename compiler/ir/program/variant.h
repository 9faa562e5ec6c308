#pragma once

#include "compiler/ir/program/program.h"
#include "compiler/ir/program/strategy.h"
#include "compiler/ir/variant_graph.h"
#include "compiler/passes/split/split.h"

namespace smelt {

/// How an imported graph became a laid-out one. With it, a retrained model takes the same way without any tuning.
struct Lowering {
  Strategy strategy;
  std::vector<Cut> cuts;
  /// A hash of those and of the optimised graph: of all that it computes, short of the contents of its weights.
  std::string structure;
};

/// The part of a laid-out graph that a step runs.
struct StepSource {
  std::vector<int> nodes;
  std::string task;  ///< A hash of their task, before a kernel has rearranged its weights.

  auto operator<=>(const StepSource&) const = default;
};

/// A model compiled for one set of shapes. The variants of a model all have the same block of weights.
struct Variant {
  DimValues dims;
  Program program;
  Lowering lowering;
  std::vector<StepSource> steps;
  std::string row_dependence = "it was not looked at";  ///< See compiler/passes/row_dependence.h.
  int64_t own_weight_bytes = 0;                         ///< What its weights would take without the other variants.
  int multiprocessors = 0;  ///< Of the GPU that it was tuned on; 0 where the records do not say.
};

}  // namespace smelt
