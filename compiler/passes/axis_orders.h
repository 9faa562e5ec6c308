#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// How contractions read their operands, each given by its node and its number there.
struct OperandRules {
  bool channels_last = true;
  /// Whether large operands have rules of their own, which those of smelt 0.1 did not.
  bool goes_by_size = true;

  /// The order in which it is read best, outermost axis first.
  Dims order(const Graph& graph, const Node& node, size_t input) const;
  /// Whether a MatMul takes neither operand unless K is innermost.
  bool needs_k_innermost(const Graph& graph, const Node& node) const;
  /// Whether a node reads the caller's tensors in place, though cuDNN cannot run it then. It gains less on a large
  /// Attention than the copies would cost.
  bool reads_from_caller(const Graph& graph, const Node& node) const;
  /// Whether a Conv reads it in place where it is some channels of a wider image. A small image is copied instead,
  /// since more kernels take it dense, and so is one whose pixels would be short runs.
  bool reads_channel_slice(const Graph& graph, const Node& node, size_t input) const;
};

/// The order in which each value's axes would be stored if it had a buffer of its own. A contraction decides for its
/// operands and its result, and any other result follows its largest input, so that no order changes without a reason.
std::vector<Dims> choose_axis_orders(const Graph& graph, OperandRules rules);

}  // namespace smelt
