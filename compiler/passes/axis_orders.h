#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// How contractions read their operands, each given by its node and its number there.
struct OperandRules {
  bool channels_last = true;
  /// Otherwise the rules are those of smelt 0.1, which had none for large operands, slices and gathered rows.
  bool is_current = true;
  /// Whether a part that other nodes read, or that is reshaped, is written into its Concat at once. That spares a
  /// copy, but the whole Concat is then held from there on.
  bool fills_concats_early = true;

  /// The order in which it is read best, outermost axis first.
  Dims order(const Graph& graph, const Node& node, size_t input) const;
  /// Whether a MatMul takes neither operand unless K is innermost.
  bool needs_k_innermost(const Graph& graph, const Node& node) const;
  /// Whether a node reads the caller's tensors in place, though cuDNN cannot run it then. It gains less on a large
  /// Attention than the copies would cost.
  bool reads_from_caller(const Graph& graph, const Node& node) const;
  /// Whether a Conv reads it in place where it is some channels of a wider image. A large one is copied instead
  /// if its pixels would be short runs, which waste the memory's bandwidth.
  bool reads_channel_slice(const Graph& graph, const Node& node, size_t input) const;
};

/// The computed value that another is a reshape or transpose of, if nothing else reads it and their types are equal.
std::optional<ValueId> rearranged_source(const Graph& graph, const Uses& uses, ValueId value);

/// The order in which each value's axes would be stored if it had a buffer of its own. A contraction decides for its
/// operands and its result, and any other result follows its largest input, so that no order changes without a reason.
std::vector<Dims> choose_axis_orders(const Graph& graph, OperandRules rules);

}  // namespace smelt
