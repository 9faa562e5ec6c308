#pragma once

#include <string>
#include <vector>

#include "compiler/ir/reference/run_program.h"
#include "compiler/tools/verify/compare.h"
#include "compiler/tools/verify/sample.h"

namespace smelt {

struct Verdict {
  bool agrees = true;
  std::string report;           ///< Lines for people: one per output, then where a mismatch begins.
  std::vector<Tensor> outputs;  ///< What was computed.
};

/// Compares the outputs of a model with what was expected of them.
Verdict check_outputs(const std::vector<Port>& ports, std::vector<Tensor> outputs, const std::vector<Tensor>& expected,
                      const Tolerance& tolerance);

/// Runs a Program on the CPU, in its own order and in a shuffled one, and compares both with a sample. Where they
/// differ, it looks for the first step that departs from `graph`, which the Program was compiled from.
Verdict check_program(const Program& program, const Graph& graph, const Sample& sample, const Tolerance& tolerance,
                      const reference::StepRunner& runner = {}, uint64_t shuffle_seed = 0);

}  // namespace smelt
