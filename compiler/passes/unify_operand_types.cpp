#include <map>

#include "compiler/ir/custom.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/tape.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {

Graph unify_operand_types(Graph graph) {
  std::map<std::pair<ValueId, DType>, ValueId> converted;
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    if (multiplies_bytes(current, node)) return {};
    const Custom* custom = node.as<Custom>();
    current.current_origins.clear();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ValueId& input = node.inputs[i];
      const DType type = custom != nullptr ? custom->kernel->operands[i].type : current[node.output()].type;
      if ((custom == nullptr && !is_contracted(node, i)) || current[input].type == type) continue;
      const auto [entry, is_new] = converted.try_emplace({input, type});
      if (is_new) {
        entry->second = current[input].constant ? current.add_constant(convert_constant(current[input], type))
                                                : copy(current, input, type);
        current[entry->second].trained = current[input].trained;
      }
      input = entry->second;
    }
    return {};
  });
}

}  // namespace smelt
