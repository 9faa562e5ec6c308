#include <map>

#include "compiler/plan/lower/allocate.h"
#include "compiler/support/checked.h"

namespace smelt {

void allocate_weights(const Graph& graph, const StepOperands& operands, Program& program) {
  std::map<std::pair<ValueId, Dims>, int64_t> offsets;
  int64_t bytes = 0;
  for (size_t index = 0; index < operands.size(); ++index) {
    Step& step = program.steps[index];
    for (size_t operand = 0; operand < operands[index].size(); ++operand) {
      const ValueId id = operands[index][operand];
      if (!graph[id].constant) continue;
      const auto [entry, is_new] = offsets.try_emplace({id, step.task.operand_value(operand).layout->strides}, bytes);
      if (is_new) bytes = round_up(checked_add(bytes, step.task.operand_span(operand)), kBufferAlignment);
      step.addresses[operand] = {.space = Address::Space::Weights, .offset = entry->second};
    }
  }
  program.weights = Tensor(DType::U8, {bytes});
  for (const auto& [key, offset] : offsets)
    graph[key.first].constant->scatter(key.second, program.weights.bytes() + offset);
}

}  // namespace smelt
