#include "compiler/import/import.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/import/attempt.h"
#include "compiler/import/inputs.h"
#include "compiler/import/model_file.h"
#include "compiler/import/trained.h"
#include "compiler/support/text.h"

namespace smelt {
namespace importer {
namespace {

std::string refusal_text(const Attempt& attempt) {
  std::vector<std::string> lines = attempt.problems;
  if (attempt.nodes.empty()) return join(lines, "\n");
  lines.push_back(
      fmt::format("{} node{} cannot be compiled:", attempt.nodes.size(), attempt.nodes.size() > 1 ? "s" : ""));
  for (const auto& [node, reason, edits] : attempt.nodes) {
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
  importer::Attempt attempt(importer::load_model(path), options);
  if (!attempt.succeeded()) throw Curable(InputError("{}", importer::refusal_text(attempt)), find_cure(attempt));
  if (literals != nullptr) *literals = importer::find_literals(attempt.model.graph, options.trainable);
  attempt.walker.constants().read_weights();
  importer::drop_empty_nodes(attempt.walker.graph());
  return prune(std::move(attempt.walker.graph()));
}

ModelDescription describe_model(const fs::path& path, const ImportOptions& options) {
  const importer::Attempt attempt(importer::load_model(path), options);
  ModelDescription description{.inputs = importer::fed_inputs(attempt.model.graph),
                               .outputs = attempt.model.graph.outputs,
                               .opsets = attempt.model.opsets,
                               .unsupported = attempt.nodes,
                               .problems = attempt.problems,
                               .cure = attempt.succeeded() ? Cure() : find_cure(attempt)};
  importer::count_operators(attempt.model.graph, description.operator_counts);
  return description;
}

}  // namespace smelt
