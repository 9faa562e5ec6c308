#include "compiler/tools/verify/departure.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/reference/true_shapes.h"
#include "compiler/support/text.h"
#include "compiler/tools/verify/true_shapes.h"

namespace smelt {
namespace {

/// The graph's values that some step gives too, by name.
std::map<std::string, Tensor> named_values(const Program& program, const Graph& graph,
                                           const std::vector<Tensor>& inputs) {
  std::set<std::string> wanted;
  for (const Step& step : program.steps) {
    for (const Port& port : step.task.graph.outputs) wanted.insert(step.task.graph[port.value].name);
  }
  wanted.erase("");
  std::map<std::string, Tensor> values;
  const auto keep = [&](ValueId id, const Tensor& tensor) {
    if (wanted.contains(graph[id].name)) values[graph[id].name] = tensor;
  };
  for (size_t i = 0; i < inputs.size(); ++i) keep(graph.inputs[i].value, inputs[i]);
  reference::evaluate(graph, inputs, keep);
  return values;
}

/// The part of a value with bounded axes that is its true shape.
Tensor corner_of(const Tensor& bounds, const Shape& shape) {
  if (!std::ranges::equal(shape, bounds.shape(), std::less_equal())) return bounds;
  return Tensor::gather(bounds.type(), shape, row_major_strides(bounds.shape()), bounds.bytes());
}

std::string describe_step(const Program& program, int index) {
  const Step& step = program.steps[index];
  std::vector<std::string> nodes;
  for (const Origin& origin : step.origins) nodes.push_back(fmt::format("{} ({})", quote(origin.name), origin.op_type));
  return fmt::format("step {}: {}{}{}", index, step.task.summary(), nodes.empty() ? "" : ", from ", join(nodes, ", "));
}

}  // namespace

std::string find_departure(const Program& program, const Graph& graph, const std::vector<Tensor>& inputs,
                           const Tolerance& tolerance, reference::RunOptions options) {
  const std::map<std::string, Tensor> expected = named_values(program, graph, inputs);
  std::string departure;
  std::vector<int> unchecked;  // Since the last step that agreed.
  options.observer = [&](int index, const std::vector<Tensor>& outputs, const std::optional<Tensor>& is_needed) {
    const Graph& task = program.steps[index].task.graph;
    bool checked = false;
    for (size_t i = 0; i < outputs.size() && departure.empty(); ++i) {
      const auto found = expected.find(task[task.outputs[i].value].name);
      if (found == expected.end()) continue;
      checked = true;
      const auto& [name, value] = *found;
      Tensor actual = corner_of(outputs[i], value.shape()).converted(value.type());
      if (i == 0 && is_needed && actual.shape() == value.shape())
        actual = reference::overlay(value, actual, corner_of(*is_needed, value.shape()));
      const Comparison result = compare(actual, value, tolerance);
      if (result.agrees) continue;
      departure = fmt::format("the first to depart from the unoptimised graph is {}\n  tensor {}: {}",
                              describe_step(program, index), quote(name), result.summary);
      for (const int earlier : unchecked) {
        departure +=
            "\n  it follows a step whose result has no ONNX name to check it by, " + describe_step(program, earlier);
      }
    }
    checked ? unchecked.clear() : unchecked.push_back(index);
  };
  run_as(graph, program, inputs, options);
  return departure;
}

}  // namespace smelt
