#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// Whether a node is of the kinds that tensor cores run, and for which cuDNN is asked.
inline bool is_contraction(const Node& node) { return node.is<Conv>() || node.is<MatMul>() || node.is<Attention>(); }

/// The types of quantised tensors.
inline bool is_byte(DType type) { return size_of(type) == 1 && type != DType::Bool; }

/// Whether a node is a Conv or MatMul of those.
inline bool multiplies_bytes(const Graph& graph, const Node& node) {
  return is_contraction(node) && is_byte(graph[node.inputs[0]].type);
}

/// Whether a MatMul multiplies its whole batch by one matrix, so that all its rows are alike.
inline bool has_shared_weights(const Graph& graph, const Node& matmul) {
  const Value& weights = graph[matmul.inputs[1]];
  return weights.size() > 0 && weights.size() == weights.shape.back() * weights.shape.end()[-2];
}

/// The multiply-adds of a MatMul, or of a Conv that visits every tap for each result.
inline double product_count(const Graph& graph, const Node& node) {
  const Value& y = graph[node.output()];
  if (y.size() == 0) return 0;
  const int64_t terms =
      node.is<Conv>() ? graph[node.inputs[1]].size() / y.shape[1] : graph[node.inputs[0]].shape.back();
  return static_cast<double>(y.size()) * static_cast<double>(terms);
}

/// Whether a MatMul has so much arithmetic for each element that its operands are worth copying into the form that
/// tiled kernels read: K innermost, in whole chunks.
inline bool is_worth_tiling(const Graph& graph, const Node& node, double fewest_products = 2e7) {
  constexpr int64_t kLeastSide = 32;
  if (!node.is<MatMul>()) return false;
  const Value& y = graph[node.output()];
  const int64_t columns = y.shape.back();
  return (compute_type(y.type) == DType::F32 || multiplies_bytes(graph, node)) && columns >= kLeastSide &&
         (has_shared_weights(graph, node) ? y.size() / columns : y.shape.end()[-2]) >= kLeastSide &&
         product_count(graph, node) >= fewest_products;
}

/// Whether a step can apply a Map to the node's result before storing it. It can also apply Maps to its operands as it
/// reads them, but an Attention only to its terms.
inline bool takes_epilogue(const Node& node) {
  return is_contraction(node) || node.is<Pool>() || node.is<Reduce>() || node.is<Softmax>() || node.is<Norm>();
}

/// Whether a node's input number `input` is multiplied on the tensor cores, or added like such an operand.
/// The terms of an Attention are not: they hold masks.
inline bool is_contracted(const Node& node, size_t input) { return is_contraction(node) && input < 3; }

}  // namespace smelt
