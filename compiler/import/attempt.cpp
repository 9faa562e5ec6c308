#include "compiler/import/attempt.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/import/cut.h"
#include "compiler/import/inputs.h"
#include "compiler/import/trained.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

void bind_output(const DeclaredPort& port, const Operand& operand, Graph& graph) {
  const std::string name = quote(port.name);
  require(!operand.sequence && (port.type || port.type_name == "undefined"),
          "output {} has the type {}, which is not supported", name, operand.sequence ? "sequence" : port.type_name);
  if (operand.tainted) return;
  require(operand.exists(), "output {} is an omitted value", name);
  const DType type = graph[operand.value].type;
  require(port.type.value_or(type) == type, "output {} is declared as {}, but the graph gives {}", name, port.type_name,
          name_of(type));
  graph.outputs.push_back({port.name, operand.value});
}

}  // namespace

Attempt::Attempt(OnnxModel whole, ImportOptions given)
    : model(std::move(whole)), options(std::move(given)), walker(model, options), scope{.opsets = &model.opsets} {
  cut_model(model.graph, options);
  problems = bind_inputs(model.graph, options, walker, scope);
  std::ranges::move(check_trainable(model.graph, options.trainable), std::back_inserter(problems));
  const std::vector<Operand> outputs = walker.run(model.graph, scope);
  std::set<std::string_view> names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DeclaredPort& port = model.graph.outputs[i];
    try {
      require(names.insert(port.name).second, "output {} is listed twice", quote(port.name));
      bind_output(port, outputs[i], walker.graph());
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    }
  }
  if (std::ranges::none_of(outputs, &Operand::tainted)) return;
  nodes = walker.refused_nodes();
  for (const auto& [problem, tensors] : walker.refused_tensors()) {
    const std::string others = tensors.size() > 1 ? fmt::format(" and {} more", tensors.size() - 1) : "";
    problems.push_back(fmt::format("initialiser {}{}: {}", quote(tensors.front()), others, problem));
  }
  SMELT_CHECK(!succeeded());
}

}  // namespace smelt::importer
