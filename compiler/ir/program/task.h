#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace smelt {

/// Every buffer of the arena and the weights, and every workspace, starts at a multiple of this.
constexpr int64_t kBufferAlignment = 256;
/// The widest access of any kernel, and so the alignment that the caller's buffers must have.
constexpr int64_t kAccessAlignment = 16;

struct Operand {
  enum class Kind : uint8_t {
    Arena,
    Weight,
    Caller,  ///< An input or output of the model. Its address changes from run to run, so cuDNN must not see it.
  };

  Kind kind = Kind::Arena;
  int64_t alignment = kAccessAlignment;  ///< Of its first element, in bytes; at most kAccessAlignment.
};

/// A connected group of nodes, cut out of a laid-out graph: all that a backend knows about a step.
struct Task {
  /// Its inputs are what the step reads, weights included but without their data, and its outputs are what the step
  /// writes. Those have strides, and each is its own storage. The values in between exist only inside the step.
  /// The targets of the first output's appends are the last outputs, and no node gives them.
  Graph graph;
  std::vector<Operand> operands;  ///< The inputs, then the outputs.
  bool allow_tf32 = false;
  /// For an Attention without terms: its key ranges are constants, in which query i sees just the keys up to i.
  bool is_causal = false;

  size_t input_count() const { return graph.inputs.size(); }
  ValueId operand_id(size_t operand) const;
  const Value& operand_value(size_t operand) const { return graph[operand_id(operand)]; }
  /// The bytes from an operand's first element to the end of its last.
  int64_t operand_span(size_t operand) const;
  /// The operand that a value of the graph is, or -1.
  int operand_of(ValueId value) const;
  /// The input that is kLengthsInput, or -1. A task has what its output's limits and appends need, even if no
  /// node reads it.
  int lengths_operand() const;
  /// The most elements of an output that the step writes.
  int64_t most_written(size_t operand) const;

  /// Whether several of its nodes are no Maps, or it ends in a Map that is no epilogue. Only native kernels run a
  /// chain, and it has no plain one.
  bool is_chain() const;
  /// The first node that is no Map, or the Map of a task that has nothing else.
  const Node& anchor() const;
  /// The Map that gives one of the anchor's inputs, or null.
  const Node* prologue(ValueId anchor_input) const;
  /// The Map that reads a node's result at the position in hand, or null.
  const Node* epilogue(const Node& node) const;
  const Node* epilogue() const { return epilogue(anchor()); }

  /// The inputs that lie like the first output and are read only at the position being written, so that a kernel
  /// which works position by position could write over them.
  std::vector<int> overwritable_inputs() const;

  /// Twice the multiply-adds of a Conv, MatMul, Attention or Recurrent, padding included, and half of that if it is
  /// causal. Other arithmetic counts as none. It stops at the largest int64_t.
  int64_t flops() const;
  /// The least that the step must move to and from memory: each element that it reads or writes, once.
  int64_t bytes() const;

  /// Text that is equal for two tasks exactly when they can share their tuning: it has no names and no weights.
  std::string signature() const;
  /// One short line for people, such as "conv 3x3 1x64x56x56 -> 1x64x56x56 f16".
  std::string summary() const;
};

}  // namespace smelt
