#include "compiler/ir/reference/evaluate.h"

#include <algorithm>

#include "compiler/ir/custom.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/reference/kernels.h"
#include "compiler/ir/reference/lanes.h"
#include "compiler/support/error.h"
#include "compiler/support/large_memory.h"

namespace smelt::reference {
namespace {

Tensor concatenate(const Concat& concat, const Tensors& inputs, const TensorType& type) {
  Tensor result(type.type, type.shape);
  const Dims strides = row_major_strides(type.shape);
  int64_t start = 0;
  for (const Tensor& input : inputs) {
    if (input.size() == 0) continue;
    input.converted(type.type).scatter(strides, result.bytes() + start * strides[concat.axis] * size_of(type.type));
    start += input.shape()[concat.axis];
  }
  return result;
}

template <typename Op>
Tensors compute_in_lanes(const Op& op, const Tensors& inputs, const std::vector<TensorType>& types) {
  Call call{.stored_type = inputs[0].type()};
  for (const Tensor& input : inputs) call.inputs.push_back(widened(input));
  for (const TensorType& type : types) call.results.emplace_back(lane_type(type.type), type.shape);
  if (std::ranges::any_of(call.results, &Tensor::size)) compute(op, call);
  for (size_t i = 0; i < types.size(); ++i) call.results[i] = call.results[i].converted(types[i].type);
  return call.results;
}

Tensors run_custom(const CustomKernel& kernel, Tensors tensors, const std::vector<TensorType>& types) {
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = tensors[i].converted(kernel.operands[i].type);
  tensors = kernel.evaluate(tensors);
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = tensors[i].converted(types[i].type);
  return tensors;
}

bool fits(const Tensor& tensor, const Value& value) {
  return tensor.type() == value.type && tensor.shape() == value.shape;
}

}  // namespace

std::vector<Tensor> evaluate(const Graph& graph, const Node& node, const std::vector<Tensor>& inputs) {
  SMELT_CHECK(inputs.size() == node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    SMELT_CHECK(fits(inputs[i], graph[node.inputs[i]]));
    note_traffic(inputs[i].byte_size());
  }
  const std::vector<TensorType> types = graph.types_of(node.outputs);
  if (multiplies_bytes(graph, node)) {
    const Tensors wide{inputs[0].converted(types[0].type), inputs[1].converted(types[0].type)};
    return node.is<Conv>() ? compute_in_lanes(*node.as<Conv>(), wide, types) : compute_in_lanes(MatMul{}, wide, types);
  }
  return std::visit(Overloaded{[&](const Map& map) { return Tensors{evaluate_map(map.expr, inputs, types[0])}; },
                               [&](const Concat& concat) { return Tensors{concatenate(concat, inputs, types[0])}; },
                               [&](const Custom& custom) { return run_custom(*custom.kernel, inputs, types); },
                               [&](const auto& op) { return compute_in_lanes(op, inputs, types); }},
                    node.op);
}

std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs, const Observer& observer) {
  SMELT_CHECK(inputs.size() == graph.inputs.size());
  const Uses uses(graph);
  Tensors live(graph.values.size());
  const auto tensor_of = [&](ValueId id) { return graph[id].constant ? *graph[id].constant : live[id]; };
  for (size_t i = 0; i < inputs.size(); ++i) {
    SMELT_CHECK(fits(inputs[i], graph[graph.inputs[i].value]));
    live[graph.inputs[i].value] = inputs[i];
  }

  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    Tensors operands;
    for (const ValueId id : node.inputs) operands.push_back(tensor_of(id));
    const Tensors results = evaluate(graph, node, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (observer) observer(id, results[i]);
      if (uses.is_output(id) || !uses.consumers(id).empty()) live[id] = results[i];
    }
    for (const ValueId id : node.inputs) {
      if (!uses.is_output(id) && uses.consumers(id).back() == index) live[id] = {};
    }
  }

  Tensors outputs;
  for (const Port& port : graph.outputs) outputs.push_back(tensor_of(port.value));
  return outputs;
}

}  // namespace smelt::reference
