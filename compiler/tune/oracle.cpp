#include "compiler/tune/oracle.h"

#include "compiler/backends/native/native.h"
#include "compiler/plan/lower/extract.h"
#include "compiler/support/checked.h"
#include "compiler/support/error.h"

namespace smelt {

Runnable build_oracle(Backend& native, const Task& task) {
  if (!task.is_chain()) return native.build(task, native::plain_candidate());
  const Graph& graph = task.graph;
  const Uses uses(graph);
  Runnable oracle{.task = task};
  std::vector<std::pair<Runnable, std::vector<ValueId>>> parts;
  std::map<ValueId, int64_t> offsets;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    std::vector<int> nodes{index};
    if (const Node* map = task.epilogue(node); map == &node + 1 && !node.is<Map>()) nodes.push_back(++index);
    // Its weights count as inputs here, so the plain kernel takes them as they lie.
    const Group part = extract_group(graph, uses, nodes, task.allow_tf32);
    parts.emplace_back(native.build(part.task, native::plain_candidate()), part.operands);
    SMELT_CHECK(parts.back().first.workspace_bytes == 0);
    if (task.operand_of(part.operands.back()) >= 0) continue;
    offsets[part.operands.back()] = oracle.workspace_bytes;
    oracle.workspace_bytes += round_up(part.task.operand_span(part.operands.size() - 1), kBufferAlignment);
  }
  oracle.enqueue = [task, parts, offsets](const std::vector<void*>& operands, void* workspace) {
    for (const auto& [part, values] : parts) {
      std::vector<void*> pointers;
      for (const ValueId value : values) {
        const int operand = task.operand_of(value);
        pointers.push_back(operand >= 0 ? operands[operand] : static_cast<std::byte*>(workspace) + offsets.at(value));
      }
      part.enqueue(pointers, nullptr);
    }
  };
  return oracle;
}

}  // namespace smelt
