#include "compiler/tools/verify/check.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/support/text.h"
#include "compiler/tools/verify/departure.h"
#include "compiler/tools/verify/true_shapes.h"

namespace smelt {
namespace {

/// Whether `after` allows only the given order, as it does where each step waits for the one before.
bool is_chain(const Program& program) {
  for (int step = 1; step < std::ssize(program.steps); ++step) {
    if (std::ranges::count(program.steps[step].after, step - 1) == 0) return false;
  }
  return true;
}

}  // namespace

Verdict check_outputs(const std::vector<Port>& ports, std::vector<Tensor> outputs, const std::vector<Tensor>& expected,
                      const Tolerance& tolerance) {
  Verdict verdict{.outputs = std::move(outputs)};
  for (size_t i = 0; i < ports.size(); ++i) {
    const Comparison result = compare(verdict.outputs.at(i), expected.at(i), tolerance);
    verdict.agrees = verdict.agrees && result.agrees;
    verdict.report +=
        fmt::format("output {} {}: {}\n", quote(ports[i].name), result.agrees ? "agrees" : "DIFFERS", result.summary);
  }
  return verdict;
}

Verdict check_program(const Program& program, const Graph& graph, const Sample& sample, const Tolerance& tolerance,
                      const reference::StepRunner& runner, uint64_t shuffle_seed) {
  reference::RunOptions options{.runner = runner};
  const auto run = [&] {
    return check_outputs(graph.outputs, run_as(graph, program, sample.inputs, options), sample.outputs, tolerance);
  };
  Verdict verdict = run();
  if (verdict.agrees && !is_chain(program)) {
    options.shuffle_seed = shuffle_seed;
    verdict = run();
    if (!verdict.agrees) verdict.report += "only a shuffled order of the steps differs, so a dependency is missing\n";
  }
  if (verdict.agrees) return verdict;

  const std::string departure = find_departure(program, graph, sample.inputs, tolerance, options);
  verdict.report += departure.empty()
                        ? "no step departs from the unoptimised graph, so look at the expected data, or at "
                          "how smelt reads an operator\n"
                        : departure + "\n";
  return verdict;
}

}  // namespace smelt
