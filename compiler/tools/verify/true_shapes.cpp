#include "compiler/tools/verify/true_shapes.h"

#include <algorithm>
#include <random>

#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/reference/true_shapes.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

bool is_valid(const Lengths& rules, const Dims& lengths) {
  return std::ranges::all_of(rules.conditions, [&](const Lengths::Condition& condition) {
    return reference::evaluate_formula(condition.holds, lengths) != 0;
  });
}

/// The first valid lengths of a random search that widens from a share of each bound. Only a state is ever empty.
std::optional<Dims> valid_near(const Lengths& rules, double share) {
  constexpr int kAttempts = 4000;
  Dims least(rules.dimensions.size(), 0);
  for (size_t input = 0; input < rules.caller_inputs(); ++input) {
    for (const Lengths::Formula& extent : rules.inputs[input]) {
      if (const std::optional<size_t> dimension = dimension_of(extent)) least[*dimension] = 1;
    }
  }
  std::mt19937_64 random(rules.dimensions.size());
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::uniform_real_distribution<double> noise(-1.0 * attempt / kAttempts, 1.0 * attempt / kAttempts);
    Dims lengths;
    for (const auto& [name, bound] : rules.dimensions) {
      const auto length = static_cast<int64_t>(static_cast<double>(bound) * (share + noise(random)));
      lengths.push_back(std::clamp(length, least[lengths.size()], bound));
    }
    if (is_valid(rules, lengths)) return lengths;
  }
  return std::nullopt;
}

std::vector<Tensor> in_program_order(const Graph& graph, const Program& program, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> ordered;
  for (size_t input = 0; input < program.lengths->inputs.size(); ++input) {
    const std::string& name = program.inputs[input].name;
    const auto port = std::ranges::find(graph.inputs, name, &Port::name);
    const auto constant = std::ranges::find(graph.values, name, &Value::name);
    if (port == graph.inputs.end() && (constant == graph.values.end() || !constant->constant))
      throw InputError("the input {} decides a shape at these lengths\ngive it with --const", quote(name));
    ordered.push_back(port != graph.inputs.end() ? inputs[port - graph.inputs.begin()] : *constant->constant);
  }
  return ordered;
}

}  // namespace

ImportOptions without_lengths(ImportOptions options) {
  for (const std::string& name : options.bounded) options.dims.erase(name);
  options.bounded.clear();
  options.states.clear();
  return options;
}

std::vector<std::map<std::string, Shape>> shapes_to_check(const Program& program) {
  const Lengths& rules = *program.lengths;
  std::vector<std::map<std::string, Shape>> all;
  for (const double share : {1.0, 0.6, 0.0}) {
    const std::optional<Dims> lengths = valid_near(rules, share);
    std::map<std::string, Shape> shapes;
    for (size_t input = 0; lengths && input < rules.inputs.size(); ++input)
      shapes[program.inputs[input].name] = reference::true_shape(rules.inputs[input], *lengths);
    if (lengths && std::ranges::count(all, shapes) == 0) all.push_back(std::move(shapes));
  }
  if (all.empty()) throw InputError("found no lengths that this model takes\ngive it real inputs with --data");
  return all;
}

Graph without_hidden_ports(Graph graph) {
  if (!graph.lengths) return graph;
  Value& lengths = graph[graph.inputs.back().value];
  lengths.constant = Tensor(lengths.type, lengths.shape);
  graph.inputs.pop_back();
  if (graph.lengths->has_report()) graph.outputs.pop_back();
  graph.lengths.reset();
  return graph;
}

std::vector<Tensor> evaluate_in_true_shapes(const Graph& graph, std::vector<Tensor> inputs) {
  if (!graph.lengths) return reference::evaluate(graph, inputs);
  inputs.emplace_back(DType::I32, graph[graph.inputs.back().value].shape);
  std::vector<Tensor> outputs = reference::evaluate(graph, inputs);
  reference::apply_report(*graph.lengths, outputs);
  return outputs;
}

std::vector<Tensor> run_as(const Graph& graph, const Program& program, const std::vector<Tensor>& inputs,
                           const reference::RunOptions& options) {
  if (!program.lengths) return reference::run_program(program, inputs, options);
  const std::vector<Tensor> results =
      reference::run_in_true_shapes(program, in_program_order(graph, program, inputs), options);

  // A state that the program keeps is no output of it: the model gives it back as it is, or gives an empty tensor.
  const std::vector<Tensor> kept =
      graph.outputs.size() > results.size() ? reference::evaluate(graph, inputs) : std::vector<Tensor>();
  std::vector<Tensor> outputs;
  for (const Port& port : graph.outputs) {
    const auto found = std::ranges::find(program.outputs, port.name, &ProgramPort::name);
    outputs.push_back(found != program.outputs.end()
                          ? results[found - program.outputs.begin()].converted(graph[port.value].type)
                          : kept.at(outputs.size()));
  }
  return outputs;
}

}  // namespace smelt
