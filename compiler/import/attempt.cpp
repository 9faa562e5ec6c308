#include "compiler/import/attempt.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/import/cut.h"
#include "compiler/import/inputs.h"
#include "compiler/import/io_type.h"
#include "compiler/import/model_file.h"
#include "compiler/import/tensor_identity.h"
#include "compiler/import/trained.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

OnnxModel cut_to_outputs(OnnxModel model, ImportOptions& options) {
  cut_model(model.graph, options);
  return model;
}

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

/// An extent of 0 is right for a decoder's past, but a model that takes or gives no element at all was not meant.
void refuse_idle_model(const Graph& graph, const ImportOptions& options, std::vector<std::string>& problems) {
  std::vector<std::string> zeros;
  for (const auto& [name, extent] : options.dims) {
    if (extent == 0) zeros.push_back(fmt::format("--dim {}=0", printable(name)));
  }
  for (const auto& [name, shape] : options.shapes) {
    if (element_count(shape) == 0) zeros.push_back(fmt::format("--shape {}={}", printable(name), format_shape(shape)));
  }
  const auto is_empty = [&](const Port& port) { return graph[port.value].size() == 0; };
  const bool takes_nothing = !graph.inputs.empty() && std::ranges::all_of(graph.inputs, is_empty);
  const bool gives_nothing = !graph.outputs.empty() && std::ranges::all_of(graph.outputs, is_empty);
  if (zeros.empty() || (!takes_nothing && !gives_nothing)) return;
  problems.push_back(fmt::format(
      "with {}, every {} is empty\nshapes are fixed when compiling: give the size that you will run, such as 1",
      join(zeros, " "), takes_nothing ? "input" : "output"));
}

}  // namespace

Attempt::Attempt(OnnxModel whole, ImportOptions given)
    : model(cut_to_outputs(std::move(whole), given)),
      options(std::move(given)),
      walker(model, options),
      scope{.opsets = &model.opsets} {
  if (options.separates_vectors) separate_shared_vectors(model, options);
  name_only_input(model.graph, options);
  restore_declared_types(options.samples, fed_inputs(model.graph), options);
  problems = bind_inputs(model.graph, options, walker, scope);
  std::ranges::move(check_trainable(model.graph, options.trainable), std::back_inserter(problems));
  const std::vector<Operand> outputs = walker.run(model.graph, scope);
  std::set<std::string_view> names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DeclaredPort& port = model.graph.outputs[i];
    if (!names.insert(port.name).second) continue;
    try {
      bind_output(port, outputs[i], walker.graph());
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    }
  }
  const bool is_tainted = std::ranges::any_of(outputs, &Operand::tainted);
  if (problems.empty()) refuse_idle_model(walker.graph(), options, problems);
  if (!is_tainted) {
    finish_ports();
    return;
  }
  nodes = walker.refused_nodes();
  for (const auto& [problem, tensors] : walker.refused_tensors()) {
    const std::string others = tensors.size() > 1 ? fmt::format(" and {} more", tensors.size() - 1) : "";
    problems.push_back(fmt::format("initialiser {}{}: {}", quote(tensors.front()), others, problem));
  }
  SMELT_CHECK(!succeeded());
}

void Attempt::finish_ports() {
  try {
    if (problems.empty()) walker.ports().finish();
  } catch (const InputError& error) {
    problems.emplace_back(error.what());
  }
}

}  // namespace smelt::importer
