#include "compiler/backends/cudnn/fusion.h"

#include <algorithm>

#include "compiler/ir/access.h"

namespace smelt::cudnn {

bool always_fuses(const Graph& graph, const Uses& uses, const Node& conv, const Node& map) {
  const Value& product = graph[conv.output()];
  const auto lies_alike = [&](ValueId id) {
    const Value& value = graph[id];
    return value.layout && value.type == product.type && value.shape == product.shape && value.layout->offset == 0 &&
           same_addressing(value.shape, value.layout->strides, product.layout->strides) &&
           !uses.is_input(value.layout->storage) && !uses.is_output(value.layout->storage);
  };
  const Expr& expr = map.as<Map>()->expr;
  const Instr* top = &expr.result();
  if (top->op == Op::Max && expr[top->args[1]].op == Op::Constant && expr[top->args[1]].real == 0)
    top = &expr[top->args[0]];
  const bool adds_two = top->op == Op::Add && expr[top->args[0]].op == Op::Load && expr[top->args[1]].op == Op::Load;
  const Conv* op = conv.as<Conv>();
  return op != nullptr && op->groups == 1 && !op->transposed && conv.inputs.size() == 3 && is_half(product.type) &&
         product.shape[1] % 8 == 0 && graph[conv.inputs[0]].shape[1] % 8 == 0 && (top->op == Op::Load || adds_two) &&
         lies_alike(map.output()) && std::ranges::all_of(map.inputs, [&](ValueId id) {
           return lies_alike(id) && reads_elementwise(graph, map, id);
         });
}

}  // namespace smelt::cudnn
