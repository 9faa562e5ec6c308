#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/recognise/attention.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// The result of a Softmax over the last axis, if `value` is its transpose.
std::optional<ValueId> transposed_softmax(Rewriter& rewriter, ValueId value) {
  const Graph& graph = rewriter.graph();
  const Node* movement = rewriter.producer(value);
  if (movement == nullptr || !is_movement(*movement)) return std::nullopt;
  const ValueId weights = movement->inputs[0];
  const Node* softmax = rewriter.producer(weights);
  const Shape& shape = graph[value].shape;
  if (softmax == nullptr || !softmax->is<Softmax>() || softmax->as<Softmax>()->axes != Dims{std::ssize(shape) - 1} ||
      graph[weights].shape != permute(shape, transposed_order(shape.size())) ||
      graph[weights].type != graph[value].type) {
    return std::nullopt;
  }
  ExprBuilder builder(shape);
  Index swapped = builder.coords();
  std::swap(swapped.back(), swapped.end()[-2]);
  const bool transposes =
      std::ranges::equal(moved_from(builder, *movement, builder.coords()), swapped, {}, &Scalar::id, &Scalar::id);
  return transposes ? std::optional(weights) : std::nullopt;
}

}  // namespace

Graph turn_weighted_sums(Graph graph) {
  return Rewriter::run(std::move(graph), [](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    if (!node.is<MatMul>() || node.inputs.size() != 2 || !rewriter.is_sole_reader(1)) return {};
    const std::optional<ValueId> weights = transposed_softmax(rewriter, node.inputs[1]);
    if (!weights) return {};
    Graph& current = rewriter.graph();
    const Dims order = transposed_order(current[*weights].rank());
    const ValueId values = transpose(current, node.inputs[0], order);
    return {transpose(current, current.add(MatMul{}, {*weights, values}, current[node.output()].type), order)};
  });
}

}  // namespace smelt
