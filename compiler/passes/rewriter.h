#pragma once

#include <functional>
#include <optional>
#include <span>

#include "compiler/ir/graph.h"

namespace smelt {

/// The loop that most passes share: it visits the nodes in order while it builds the node list anew.
class Rewriter {
 public:
  /// Gets a node whose inputs are already replaced. It may append nodes to the graph and change the node. It returns
  /// the values that replace the node's outputs, or none to keep the node.
  using Visit = std::function<std::vector<ValueId>(Rewriter&, Node&)>;

  /// The result is pruned.
  static Graph run(Graph graph, const Visit& visit);

  Graph& graph() { return graph_; }
  /// As they were before the pass; they know nothing of new values.
  const Uses& uses() const { return uses_; }

  /// The node so far that gives a value, or null. Valid until the next node is appended.
  const Node* producer(ValueId value);
  /// Whether the node in hand is all that reads its input number `input`.
  bool is_sole_reader(size_t input) const { return uses_.sole_consumer(original_inputs_[input]) != Uses::kNone; }

 private:
  explicit Rewriter(Graph graph) : graph_(std::move(graph)), uses_(graph_) {}

  Graph graph_;
  Uses uses_;
  std::vector<ValueId> original_inputs_;
  std::vector<int> producers_;
  size_t indexed_nodes_ = 0;
};

/// Replaces the graph's last node, which reads only constants and gives `value`, with its result.
ValueId fold_now(Graph& graph, ValueId value);
/// The same where that node reads only constants. Otherwise it stays.
ValueId fold_if_constant(Graph& graph, ValueId value);

/// Appends the Maps that give existing values as the parts of `whole`, side by side along its last axis.
void split_columns(Graph& graph, ValueId whole, const std::vector<ValueId>& parts);
/// The constants side by side along their last axis, folded.
ValueId join_columns(Graph& graph, const std::vector<ValueId>& parts);

bool are_constant(const Graph& graph, std::span<const ValueId> values);
/// Whether all inputs but the first are constants.
bool has_constant_weights(const Graph& graph, const Node& node);

}  // namespace smelt
