#pragma once

#include <set>
#include <unordered_map>

#include "compiler/import/bounded/ports.h"
#include "compiler/import/constants.h"
#include "compiler/import/definition.h"
#include "compiler/import/plugin/plugin.h"

namespace smelt::importer {

/// The names of one run of a graph, a subgraph or a function's body.
struct Scope {
  const Scope* parent = nullptr;  ///< The graph around a subgraph. A function sees no outer names.
  const Opsets* opsets = nullptr;
  const std::vector<OnnxAttribute>* call_attributes = nullptr;  ///< Within a function.
  std::string prefix;                                           ///< For the names of nodes within a local function.
  bool is_standard = false;  ///< Within one of ONNX's own function bodies, whose nodes the user never wrote.
  std::unordered_map<std::string, Operand> names;

  const Operand& look_up(const std::string& name) const;
};

/// Imports nodes in order, expanding functions and subgraphs. It records a refused node and goes on, so that one run
/// finds them all: what depends on that node is tainted, and is checked as far as its shapes are declared.
class Walker {
 public:
  Walker(const OnnxModel& model, const ImportOptions& options);

  Graph& graph() { return graph_; }
  const ImportOptions& options() const { return options_; }
  Constants& constants() { return constants_; }
  Tracker& lengths() { return lengths_; }
  BoundedPorts& ports() { return ports_; }
  const std::vector<UnsupportedNode>& refused_nodes() const { return refused_nodes_; }
  /// Initialisers that cannot be read, as the names that share each reason.
  const std::map<std::string, std::vector<std::string>>& refused_tensors() const { return refused_tensors_; }

  /// As that of Constants, but the true shape stays.
  ValueId constant_if_empty(ValueId value);

  /// Imports a graph whose inputs are already in `scope`, and gives its outputs.
  std::vector<Operand> run(const OnnxGraph& body, Scope& scope);

  // For NodeContext. The first two throw BehindRefusal where a node within was refused.
  std::vector<Operand> run_subgraph(const OnnxGraph& body, const Scope& outer, const std::vector<Operand>& inputs);
  std::vector<Operand> call_standard_function(const OnnxNode& node, const Scope& outer,
                                              const std::vector<Operand>& inputs);
  int64_t rows_needed(const std::string& tensor, const Scope& scope);
  /// Throws InputError unless `count` times `nodes` more nodes are within the limit.
  void check_room(int64_t count, int64_t nodes) const;

 private:
  void visit(const OnnxNode& node, const OnnxGraph& body, Scope& scope);
  std::vector<Operand> import_node(const OnnxNode& node, const Scope& scope, const std::vector<Operand>& inputs);
  std::vector<Operand> call(const OnnxFunction& function, const OnnxNode& node, Scope scope,
                            const std::vector<Operand>& inputs);
  void load_plugins();
  std::vector<Operand> call_plugin(const Plugin& plugin, const OnnxNode& node, const std::string& name,
                                   const std::vector<Operand>& inputs);
  std::vector<Operand> run_nested(const OnnxGraph& body, Scope& scope);
  void survey_subgraphs(const OnnxNode& node, const Scope& scope);
  const Definition& define(const OnnxNode& node, const Opsets& opsets);
  LengthSpace::Subject subject_of(const OnnxNode& node) const;
  void apply_bounds(const OnnxNode& node, std::vector<Operand>& outputs);
  void check_new_values();
  Operand stand_in(const OnnxGraph& body, const std::string& name);

  const OnnxModel& model_;
  const ImportOptions& options_;
  Graph graph_;
  Constants constants_;
  Tracker lengths_;
  BoundedPorts ports_{graph_, lengths_};
  std::map<std::tuple<std::string, std::string, Opsets>, Definition> definitions_;  ///< By domain, operator and opsets.
  std::map<std::string, Plugin> plugins_;                                           ///< By operator.
  std::set<std::string> tried_kernels_;
  std::vector<UnsupportedNode> refused_nodes_;
  std::set<const OnnxNode*> refused_;
  std::set<const OnnxGraph*> surveyed_;
  std::map<std::string, std::vector<std::string>> refused_tensors_;
  std::optional<std::unordered_map<std::string, int64_t>> row_demand_;
  size_t checked_values_ = 0;
  int64_t visited_ = 0;
  int depth_ = 0;
};

}  // namespace smelt::importer
