#pragma once

#include <vector>

#include "compiler/ir/expr_builder.h"
#include "compiler/ir/graph.h"

namespace smelt {

/// A block of a tensor: along each axis, from `begin` up to but not including `end`.
struct Box {
  Dims begin;
  Dims end;

  static Box whole(const Shape& shape) { return {Dims(shape.size(), 0), shape}; }

  bool operator==(const Box&) const = default;
  Shape shape() const;
  /// Grows to the smallest box that holds both.
  void include(const Box& other);
};

/// What it takes to compute a block of a node's result.
struct Demand {
  Box result;               ///< The block that was asked for, widened along the axes that the node cannot divide.
  std::vector<Box> inputs;  ///< What that reads of each input, halos included.
  Operation op;             ///< Gives `result` from those blocks. A Map is unchanged, and still has to be shifted.
};

/// A node that cannot be divided at all gives its whole result.
Demand demand_of(const Graph& graph, const Node& node, const Box& wanted);

/// The position in the whole tensor of each position in a block, for a builder whose domain is the block.
Index coords_within(ExprBuilder& builder, const Box& box);

}  // namespace smelt
