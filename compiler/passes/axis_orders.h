#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// The order in which a contraction reads its input number `input` best, outermost axis first.
Dims operand_order(const Graph& graph, const Node& node, size_t input, bool channels_last);

/// Whether a node is a Conv that reads its input number `input` in place where that is some channels of a wider image.
/// A small image is copied instead, since more kernels take it dense, and so is one whose pixels would be short runs.
bool reads_channel_slice(const Graph& graph, const Node& node, size_t input);

/// The order in which each value's axes would be stored if it had a buffer of its own. A contraction decides for its
/// operands and its result, and any other result follows its largest input, so that no order changes without a reason.
std::vector<Dims> choose_axis_orders(const Graph& graph, bool channels_last);

}  // namespace smelt
