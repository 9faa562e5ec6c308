#include "compiler/import/import.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/import/attempt.h"
#include "compiler/import/inputs.h"
#include "compiler/import/io_type.h"
#include "compiler/import/model_file.h"
#include "compiler/import/trained.h"
#include "compiler/support/notice.h"
#include "compiler/support/text.h"

namespace smelt {
namespace importer {
namespace {

std::string refusal_text(const Attempt& attempt) {
  std::vector<std::string> lines = attempt.problems;
  if (attempt.nodes.empty()) return join(lines, "\n");
  lines.push_back(
      fmt::format("{} node{} cannot be compiled:", attempt.nodes.size(), attempt.nodes.size() > 1 ? "s" : ""));
  for (const std::string& message : group_refusals(attempt.nodes))
    lines.push_back("  " + replace_all(message, "\n", "\n    "));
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

std::vector<std::string> group_refusals(const std::vector<UnsupportedNode>& nodes) {
  constexpr int kMostReasons = 3;
  const auto subject = [](const std::vector<UnsupportedNode>& group, size_t count) {
    const Origin& first = group.front().node;
    return fmt::format("{}{} ({})", quote(first.name), count > 1 ? fmt::format(" and {} more", count - 1) : "",
                       importer::printable(first.op_type));
  };
  std::vector<std::string> messages;
  std::set<std::string_view> operators;
  for (const UnsupportedNode& first : nodes) {
    if (!operators.insert(first.node.op_type).second) continue;
    std::vector<UnsupportedNode> rest = nodes;
    std::erase_if(rest, [&](const UnsupportedNode& other) { return other.node.op_type != first.node.op_type; });
    for (int shown = 0; !rest.empty() && (shown < kMostReasons || rest.size() == 1); ++shown) {
      const std::string reason = rest.front().reason;
      messages.push_back(subject(rest, std::ranges::count(rest, reason, &UnsupportedNode::reason)) + ": " + reason);
      std::erase_if(rest, [&](const UnsupportedNode& other) { return other.reason == reason; });
    }
    if (!rest.empty()) messages.push_back(subject(rest, rest.size()) + ": for further reasons");
  }
  return messages;
}

Graph import_model(const fs::path& path, const ImportOptions& options, std::map<std::string, std::string>* literals) {
  const std::unique_ptr<importer::Attempt> chosen = importer::attempt_import(importer::load_model(path), options);
  importer::Attempt& attempt = *chosen;
  if (!attempt.succeeded()) throw Curable(InputError("{}", importer::refusal_text(attempt)), find_cure(attempt));
  if (literals != nullptr) *literals = importer::find_literals(attempt.model.graph, options.trainable);
  for (const std::string& name : attempt.walker.constants().sampled_inputs()) {
    report_once(
        fmt::format("the input {} decides a shape or a branch, so it was made a constant with the data's values\n"
                    "`smelt compile` needs the same, as --const {}=FILE",
                    quote(name), importer::printable(name)));
  }
  attempt.walker.constants().read_weights();
  convert_ports(attempt.walker.graph(), options);
  importer::drop_empty_nodes(attempt.walker.graph());
  return prune(std::move(attempt.walker.graph()));
}

ModelDescription describe_model(const fs::path& path, const ImportOptions& options) {
  const std::unique_ptr<importer::Attempt> chosen = importer::attempt_import(importer::load_model(path), options);
  importer::Attempt& attempt = *chosen;
  ModelDescription description{.inputs = importer::fed_inputs(attempt.model.graph),
                               .outputs = attempt.model.graph.outputs,
                               .opsets = attempt.model.opsets,
                               .unsupported = attempt.nodes,
                               .problems = attempt.problems,
                               .cure = attempt.succeeded() ? Cure() : find_cure(attempt)};
  std::ranges::copy(attempt.walker.ports().random_inputs(), std::back_inserter(description.inputs));
  importer::count_operators(attempt.model.graph, description.operator_counts);
  convert_ports(description, options);
  return description;
}

}  // namespace smelt
