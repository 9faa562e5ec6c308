#include "compiler/import/plugin/trial.h"

#include <algorithm>
#include <random>

#include "compiler/import/node_context.h"
#include "compiler/ir/reference/compare.h"
#include "compiler/ir/reference/evaluate.h"

namespace smelt::importer {
namespace {

/// Integers are 0 or 1, which is a valid index or count nearly anywhere.
Tensor seeded(const TensorType& type, std::mt19937_64& random) {
  Tensor tensor(type.type, type.shape);
  std::normal_distribution normal;
  for (int64_t i = 0; i < tensor.size(); ++i)
    tensor.set_real(i, is_float(type.type) ? normal(random) : static_cast<double>(random() % 2));
  return tensor;
}

Tolerance tolerance_for(const CustomKernel& kernel) {
  const auto has = [&](DType type) {
    return std::ranges::count(kernel.operands, type, &TensorType::type) +
               std::ranges::count(kernel.results, type, &TensorType::type) >
           0;
  };
  return {has(DType::BF16) ? 4e-2 : has(DType::F16) ? 1e-2 : 1e-4, 1e-7};
}

}  // namespace

void try_out(Graph& graph, Constants& constants, const CustomKernel& kernel, const std::vector<ValueId>& inputs,
             const Body& body) {
  std::mt19937_64 random(inputs.size());
  std::vector<Tensor> operands;
  for (const ValueId input : inputs) {
    // Floats may be weights, which reading them here would keep from being refitted.
    const bool is_setting = !is_float(graph[input].type) && constants.is_known(input);
    operands.push_back(graph[input].constant ? *graph[input].constant
                       : is_setting          ? constants.require(input, "input")
                                             : seeded(graph.types_of({input})[0], random));
  }
  const std::vector<Tensor> results = kernel.evaluate(operands);
  if (!body) return;

  std::vector<ValueId> stand_ins;
  for (const Tensor& operand : operands)
    stand_ins.push_back(graph.add_constant(
        Tensor::gather(operand.type(), operand.shape(), row_major_strides(operand.shape()), operand.bytes())));
  const std::vector<ValueId> outputs = body(stand_ins);
  for (size_t at = 0; at < outputs.size(); ++at) {
    if (outputs[at] == kNoValue) continue;
    require(constants.is_known(outputs[at]),
            "its function body draws random numbers, so the plugin cannot be compared with it");
    Graph part{.values = graph.values, .nodes = graph.nodes, .outputs = {{"", outputs[at]}}};
    const Comparison found =
        compare(results[at], reference::evaluate(prune(std::move(part)), {})[0], tolerance_for(kernel));
    require(found.agrees, "the plugin's output {} disagrees with the function body in the model: {}", at,
            found.summary);
  }
}

}  // namespace smelt::importer
