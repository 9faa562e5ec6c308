#pragma once

#include <functional>

#include "compiler/passes/rewriter.h"

namespace smelt {

/// A Rewriter for rules that replace a whole pattern, which they find by looking back from its last node.
class Recogniser {
 public:
  /// Where a pattern ends at `node`, it may append nodes, and turns `node` into one that gives the same outputs.
  using Rule = std::function<void(Recogniser&, Node& node)>;

  /// The pruned result of applying `rule` once to every node, in order.
  static Graph run(Graph graph, const Rule& rule);

  Graph& graph() { return rewriter_.graph(); }
  /// Null for an input or a constant. Valid until a node is appended.
  const Node* producer(ValueId value) { return rewriter_.producer(value); }

  /// Whether a value of the original graph is no output, and has at most this many readers.
  bool is_private(ValueId value, size_t readers = 1) const;

  /// The one element of a constant. If the rule then replaces its node, that number counts as part of the code.
  double number_in(const Tensor& constant) { return numbers_.emplace_back(constant).real(0); }

  /// Gives the nodes that are made next the origins of `last`, and of the nodes that lead to it from `first`.
  void inherit_origins(ValueId first, const Node& last);

 private:
  Recogniser(Rewriter& rewriter, size_t original_value_count)
      : rewriter_(rewriter), original_value_count_(original_value_count) {}

  Rewriter& rewriter_;
  size_t original_value_count_;
  std::vector<Tensor> numbers_;
};

}  // namespace smelt
