// A user's kernel, behind a `__global__` function that has the step's arguments.

#include <fmt/format.h>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/ir/custom.h"
#include "compiler/support/hash.h"
#include "compiler/support/text.h"

namespace smelt::native {
namespace {

Kernel generate(const Task& task, const Knobs& /*knobs*/, const GpuModel& /*gpu*/) {
  const Node& node = task.anchor();
  const CustomKernel& kernel = *node.as<Custom>()->kernel;
  std::vector<std::string> parameters;
  for (size_t operand = 0; operand < task.operands.size(); ++operand) {
    parameters.push_back(fmt::format("{}{}* operand{}", operand < task.input_count() ? "const " : "",
                                     storage_name(task.operand_value(operand).type), operand));
  }
  std::vector<std::string> arguments;
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) arguments.push_back(fmt::format("operand{}", task.operand_of(value)));
  }
  if (kernel.workspace_bytes > 0) parameters.emplace_back("void* workspace");
  arguments.emplace_back(kernel.workspace_bytes > 0 ? "workspace" : "nullptr");

  const std::string rest =
      fmt::format("({}) {{\n  SCOPE::launch({});\n}}\n", join(parameters, ", "), join(arguments, ", "));
  const std::string name = fmt::format("{}_{}", kernel.scope, fingerprint(rest).substr(0, 4));
  // Two steps may pass their operands to one plugin in different ways, and share a file.
  const std::string source = fmt::format(
      "namespace {0}_source {{\n{1}}}  // namespace {0}_source\n\nSMELT_KERNEL({2}) {0}{3}", name, kernel.source,
      kernel.threads, replace_all(rest, "SCOPE", fmt::format("{}_source::{}", name, kernel.scope)));
  return {task,
          {{.name = name,
            .source = source,
            .header = "kernels/families/plugin.cuh",
            .blocks = kernel.blocks,
            .threads = kernel.threads,
            .launches_early = true}},
          kernel.workspace_bytes};
}

}  // namespace

const Family kPlugin{"plugin", anchored_by<Custom>, nothing_more, generate};

}  // namespace smelt::native
