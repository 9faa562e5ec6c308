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

void erase_results(const OnnxGraph& graph, std::map<std::string, int64_t>& names) {
  for (const OnnxNode& node : graph.nodes) {
    for (const std::string& output : node.outputs) names.erase(output);
    for (const OnnxAttribute& attribute : node.attributes) {
      if (attribute.graph) erase_results(*attribute.graph, names);
    }
  }
}

/// Gives the bounds that name no result of a node.
std::map<std::string, int64_t> stray_bounds(const OnnxModel& model, std::map<std::string, int64_t> bounds) {
  if (bounds.empty()) return bounds;
  erase_results(model.graph, bounds);
  for (const auto& [key, function] : model.functions) erase_results(function.body, bounds);
  return bounds;
}

OnnxModel cut_to_outputs(OnnxModel model, ImportOptions& options) {
  for (const auto& [name, bound] : stray_bounds(model, options.bounds)) {
    throw InputError(
        "--bound names {}, which no node of the model gives\nan input's axis is bounded with --dim 'NAME<={}'",
        quote(name), bound);
  }
  cut_model(model.graph, options);
  for (const auto& [name, bound] : stray_bounds(model, options.bounds)) options.bounds.erase(name);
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

bool refuses(const Attempt& attempt, const UnsupportedNode& node) {
  return std::ranges::any_of(attempt.nodes,
                             [&](const UnsupportedNode& each) { return each.node.name == node.node.name; });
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

bool lacks_only_bounds(const Attempt& attempt) {
  const auto asks = [](const UnsupportedNode& node) { return !node.edits.empty() && node.edits[0].flag == "--bound"; };
  return attempt.problems.empty() && !attempt.nodes.empty() && std::ranges::all_of(attempt.nodes, asks);
}

std::unique_ptr<Attempt> attempt_import(const OnnxModel& model, const ImportOptions& options) {
  auto first = std::make_unique<Attempt>(model, options);
  const std::string setting = first->walker.lengths().measured_setting();
  if (first->succeeded() || setting.empty()) return first;
  ImportOptions fixed = options;
  fixed.fixes_settings = true;
  auto second = std::make_unique<Attempt>(model, fixed);
  if (second->succeeded()) return second;
  if (!lacks_only_bounds(*first) && options.bounds.empty()) {
    // A node that takes its setting from the data is only to blame where it may have caused another's refusal.
    const auto is_blameless = [&](const UnsupportedNode& node) { return !refuses(*first, node); };
    const auto stays = [&](const UnsupportedNode& node) { return refuses(*second, node); };
    if (!first->nodes.empty() && std::ranges::all_of(first->nodes, stays)) std::erase_if(second->nodes, is_blameless);
    return second;
  }
  for (UnsupportedNode& node : first->nodes)
    node.reason += fmt::format("\nif the input {} never changes, give it with --const {}=FILE", quote(setting),
                               printable(setting));
  return first;
}

}  // namespace smelt::importer
