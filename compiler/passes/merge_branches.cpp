#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/channel_affine.h"
#include "compiler/passes/magnitudes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// A Conv of an image, or a scale and shift of it. That is a Conv of one tap with diagonal weights.
struct Branch {
  Node node;
  ValueId image = 0;
  Window window;
  ValueId weights = 0;  ///< Or the scale.
  std::optional<ValueId> bias;
};

std::optional<Branch> branch_of(Rewriter& rewriter, ValueId result) {
  Graph& graph = rewriter.graph();
  if (rewriter.producer(result) == nullptr) return std::nullopt;
  const Node node = *rewriter.producer(result);
  if (const Conv* conv = node.as<Conv>()) {
    if (conv->transposed || !has_constant_weights(graph, node) || !is_float(graph[node.inputs[1]].type))
      return std::nullopt;
    return Branch{node, node.inputs[0], conv->window, node.inputs[1],
                  node.inputs.size() > 2 ? std::optional(node.inputs[2]) : std::nullopt};
  }
  const std::optional<ValueId> image = sole_variable(graph, node);
  if (!image || !is_float(graph[*image].type) || !reads_elementwise(graph, node, *image)) return std::nullopt;
  const std::optional<Affine> affine = as_affine(graph, node, *image, 1);
  if (!affine || !affine->scale) return std::nullopt;
  const Dims ones(graph[*image].rank() - 2, 1);
  const Dims zeros(ones.size(), 0);
  return Branch{node, *image, {ones, ones, ones, zeros, zeros}, *affine->scale, affine->shift};
}

/// The tap of a Conv that reads what another branch's first tap does, if it has one for each of that branch's.
std::optional<Dims> place_within(const Branch& outer, const Branch& inner) {
  if (outer.image != inner.image || outer.window.strides != inner.window.strides ||
      (inner.node.is<Conv>() && inner.node.as<Conv>()->groups != outer.node.as<Conv>()->groups)) {
    return std::nullopt;
  }
  Dims taps;
  for (size_t axis = 0; axis < outer.window.size.size(); ++axis) {
    const int64_t dilation = outer.window.dilations[axis];
    const int64_t pixels = outer.window.pads_begin[axis] - inner.window.pads_begin[axis];
    const int64_t first = taps.emplace_back(pixels / dilation);
    if (pixels < 0 || pixels % dilation != 0 || first + inner.window.size[axis] > outer.window.size[axis] ||
        (inner.window.size[axis] > 1 && inner.window.dilations[axis] != dilation)) {
      return std::nullopt;
    }
  }
  return taps;
}

/// Combines a value of the outer branch with the inner one's.
using Combine = std::function<Scalar(Scalar outer, Scalar inner)>;

ValueId merged_weights(Graph& graph, const Branch& outer, const Branch& inner, const Dims& taps,
                       const Combine& combine) {
  const Value weights = graph[outer.weights];
  MapBuilder map(graph, weights.shape);
  Index index = map.coords();
  for (size_t axis = 0; axis < taps.size(); ++axis) index[axis + 2] = index[axis + 2] - taps[axis];
  const auto diagonal = [&] {
    Scalar is_own = equal(index[1], map.remainder(index[0], weights.shape[1]));
    for (size_t axis = 2; axis < index.size(); ++axis) is_own = is_own && in_range(index[axis], 1);
    return select(is_own, map.read(inner.weights, {index[0]}), 0);
  };
  const Scalar added = inner.node.is<Conv>() ? map.read_or(inner.weights, index, 0) : diagonal();
  return fold_now(graph, map.add(combine(map.read(outer.weights), added), compute_type(weights.type)));
}

ValueId merged_bias(Graph& graph, const Branch& outer, const Branch& inner, const Combine& combine) {
  const DType type = compute_type(graph[outer.weights].type);
  MapBuilder map(graph, {graph[outer.weights].shape[0]});
  const auto of = [&](const Branch& branch) { return branch.bias ? map.read(*branch.bias) : map.real(0, type); };
  return fold_now(graph, map.add(combine(of(outer), of(inner)), type));
}

/// Whether no element is larger, which `smelt refit` then checks too.
bool stays_below(const Graph& graph, ValueId constant, double most, const Node& conv) {
  if (!is_finite(*graph[constant].constant) || peak_of(*graph[constant].constant) > most) return false;
  if (Tape* tape = Tape::current()) {
    tape->add_limit({tape->entry_of(graph[constant]), 0, most, Tape::Limit::Decision::FoldAffine,
                     conv.origins.empty() ? "" : conv.origins.front().name});
  }
  return true;
}

/// Add or Sub, if that of its two inputs is all that a node does.
std::optional<Op> sum_or_difference(const Graph& graph, const Node& node) {
  if (!node.is<Map>() || node.inputs.size() != 2 || graph[node.output()].rank() < 3 || graph[node.output()].size() == 0)
    return std::nullopt;
  const Expr& expr = node.as<Map>()->expr;
  const Instr& last = expr.result();
  const auto loads = [&](int side) {
    const Instr& load = expr[last.args[side]];
    return load.op == Op::Load && load.integer == side && reads_elementwise(graph, node, node.inputs[side]);
  };
  return (last.op == Op::Add || last.op == Op::Sub) && loads(0) && loads(1) ? std::optional(last.op) : std::nullopt;
}

/// A sum that Python starts from 0 leaves such a one between a branch and its Add.
bool is_idle_copy(Rewriter& rewriter, const Node& node) {
  const Graph& graph = rewriter.graph();
  return is_copy(graph, node) && graph[node.inputs[0]].type == graph[node.output()].type &&
         rewriter.is_sole_reader(0) && !rewriter.uses().is_output(node.output());
}

std::vector<ValueId> merge(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  if (is_idle_copy(rewriter, node)) return {node.inputs[0]};
  const std::optional<Op> op = sum_or_difference(graph, node);
  if (!op || !rewriter.is_sole_reader(0) || !rewriter.is_sole_reader(1)) return {};
  for (const int side : {0, 1}) {
    const Node* producer = rewriter.producer(node.inputs[side]);
    if (producer == nullptr || !producer->is<Conv>()) continue;
    const std::optional<Branch> outer = branch_of(rewriter, node.inputs[side]);
    const std::optional<Branch> inner = branch_of(rewriter, node.inputs[1 - side]);
    if (!outer || !inner) return {};
    const std::optional<Dims> taps = place_within(*outer, *inner);
    if (!taps) continue;
    const Combine combine = [&](Scalar a, Scalar b) { return side == 0 ? binary(*op, a, b) : binary(*op, b, a); };
    const ValueId weights = merged_weights(graph, *outer, *inner, *taps, combine);
    const ValueId bias = merged_bias(graph, *outer, *inner, combine);
    if (!stays_below(graph, bias, kLargestShift, outer->node) ||
        !stays_below(graph, weights, largest_finite(graph[outer->weights].type), outer->node)) {
      return {};
    }
    graph.current_origins = outer->node.origins;
    merge_origins(graph.current_origins, inner->node.origins);
    merge_origins(graph.current_origins, node.origins);
    return {graph.add(outer->node.op, {outer->image, weights, bias}, graph[node.output()].type)};
  }
  return {};
}

}  // namespace

Graph merge_branches(Graph graph) { return Rewriter::run(std::move(graph), merge); }

}  // namespace smelt
