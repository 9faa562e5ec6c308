#include "compiler/import/import.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/import/inputs.h"
#include "compiler/import/model_file.h"
#include "compiler/import/trained.h"
#include "compiler/import/walker.h"
#include "compiler/support/text.h"

namespace smelt {
namespace importer {
namespace {

/// Why a model is refused. Nodes and initialisers that no output needs are no reason by themselves.
struct Findings {
  std::vector<std::string> problems;
  std::vector<UnsupportedNode> nodes;
};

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

Findings walk(const OnnxModel& model, const ImportOptions& options, Walker& walker) {
  Scope scope{.opsets = &model.opsets};
  Findings findings{bind_inputs(model.graph, options, walker, scope)};
  std::ranges::move(check_trainable(model.graph, options.trainable), std::back_inserter(findings.problems));
  const std::vector<Operand> outputs = walker.run(model.graph, scope);
  std::set<std::string_view> names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DeclaredPort& port = model.graph.outputs[i];
    try {
      require(names.insert(port.name).second, "output {} is listed twice", quote(port.name));
      bind_output(port, outputs[i], walker.graph());
    } catch (const InputError& error) {
      findings.problems.emplace_back(error.what());
    }
  }
  if (std::ranges::none_of(outputs, &Operand::tainted)) return findings;
  findings.nodes = walker.refused_nodes();
  for (const auto& [problem, tensors] : walker.refused_tensors()) {
    const std::string others = tensors.size() > 1 ? fmt::format(" and {} more", tensors.size() - 1) : "";
    findings.problems.push_back(fmt::format("initialiser {}{}: {}", quote(tensors.front()), others, problem));
  }
  SMELT_CHECK(!findings.problems.empty() || !findings.nodes.empty());
  return findings;
}

std::string refusal_text(const Findings& findings) {
  std::vector<std::string> lines = findings.problems;
  if (findings.nodes.empty()) return join(lines, "\n");
  lines.push_back(
      fmt::format("{} node{} cannot be compiled:", findings.nodes.size(), findings.nodes.size() > 1 ? "s" : ""));
  for (const auto& [node, reason] : findings.nodes) {
    lines.push_back(
        fmt::format("  {} ({}): {}", quote(node.name), printable(node.op_type), replace_all(reason, "\n", "\n    ")));
  }
  lines.emplace_back("`smelt operators` lists what is supported");
  return join(lines, "\n");
}

/// Within the expansion of one operator, a node may still give an empty value.
void drop_empty_nodes(Graph& graph) {
  std::erase_if(graph.nodes, [&](const Node& node) {
    if (std::ranges::any_of(node.outputs, [&](ValueId id) { return graph[id].size() > 0; })) return false;
    for (const ValueId id : node.outputs) graph[id].constant = Tensor(graph[id].type, graph[id].shape);
    return true;
  });
}

void count_operators(const OnnxGraph& graph, std::map<std::string, int64_t>& counts) {
  for (const OnnxNode& node : graph.nodes) {
    ++counts[node.full_type()];
    for (const OnnxAttribute& attribute : node.attributes) {
      if (attribute.graph) count_operators(*attribute.graph, counts);
    }
  }
}

}  // namespace
}  // namespace importer

Graph import_model(const fs::path& path, const ImportOptions& options, std::map<std::string, std::string>* literals) {
  const importer::OnnxModel model = importer::load_model(path);
  importer::Walker walker(model, options);
  const std::string refusal = importer::refusal_text(importer::walk(model, options, walker));
  if (!refusal.empty()) throw InputError("{}", refusal);
  if (literals != nullptr) *literals = importer::find_literals(model.graph, options.trainable);
  walker.constants().read_weights();
  importer::drop_empty_nodes(walker.graph());
  return prune(std::move(walker.graph()));
}

ModelDescription describe_model(const fs::path& path, const ImportOptions& options) {
  const importer::OnnxModel model = importer::load_model(path);
  importer::Walker walker(model, options);
  importer::Findings findings = importer::walk(model, options, walker);
  ModelDescription description{.inputs = importer::fed_inputs(model.graph),
                               .outputs = model.graph.outputs,
                               .opsets = model.opsets,
                               .unsupported = std::move(findings.nodes),
                               .problems = std::move(findings.problems)};
  importer::count_operators(model.graph, description.operator_counts);
  return description;
}

}  // namespace smelt
