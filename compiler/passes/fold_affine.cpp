#include <algorithm>
#include <cmath>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/channel_affine.h"
#include "compiler/passes/magnitudes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// The output channel of the weight in hand.
Scalar channel_of_weight(MapBuilder& map, const Node& node) {
  const Shape& shape = map.domain();
  if (node.is<MatMul>()) return map.coord(std::ssize(shape) - 1);
  const Conv& conv = *node.as<Conv>();
  return conv.transposed ? map.quotient(map.coord(0), shape[0] / conv.groups) * shape[1] + map.coord(1) : map.coord(0);
}

/// How the weights of a Conv or MatMul are dealt to its output channels.
Tape::Peaks channels_of(const Graph& graph, const Node& node) {
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr) return {};
  const Shape& shape = graph[node.inputs[1]].shape;
  return {.groups = conv->transposed ? conv->groups : 1,
          .run = element_count({shape.begin() + (conv->transposed ? 2 : 1), shape.end()})};
}

/// Whether each channel's weights keep their bits when they are scaled and stored as `type`.
bool stay_in_range(const Graph& graph, const Node& node, const Tensor& scale, DType type) {
  const auto [groups, run] = channels_of(graph, node);
  const std::vector<double> peaks = channel_peaks(*graph[node.inputs[1]].constant, scale.size(), groups, run);
  for (int64_t channel = 0; channel < scale.size(); ++channel) {
    const double factor = std::abs(scale.real(channel));
    const double peak = peaks[channel] * factor;
    if (overflows(peak, type) || (factor < 1 && underflows(peak, type))) return false;
  }
  return true;
}

/// Has `smelt refit` repeat the tests that a fold has passed.
void record_limits(const Graph& graph, const Node& node, const Affine& affine, ValueId bias, DType type, Tape& tape) {
  const auto limit = [&](int entry, double least, double most) {
    tape.add_limit(
        {entry, least, most, Tape::Limit::Decision::FoldAffine, node.origins.empty() ? "" : node.origins.front().name});
  };
  limit(tape.entry_of(graph[affine.shift]), 0, kLargestShift);
  limit(tape.entry_of(graph[bias]), 0, largest_finite(graph[bias].type));
  if (!affine.scale) return;
  const Value& scale = graph[*affine.scale];
  const TensorType per_channel{DType::F64, scale.shape};
  const int peaks = tape.add({per_channel, channels_of(graph, node), {tape.entry_of(graph[node.inputs[1]])}});
  ExprBuilder map(scale.shape);
  const Scalar factor = unary(Op::Abs, cast(map.load(1, scale.type, scale.shape, map.coords()), DType::F64));
  const Scalar peak = map.load(0, DType::F64, scale.shape, map.coords()) * factor;
  const Map judged{map.finish(select(factor < 1, peak, maximum(peak, smallest_normal(type))))};
  limit(tape.add({per_channel, Tape::Result{judged}, {peaks, tape.entry_of(scale)}}), smallest_normal(type),
        largest_finite(type));
}

std::vector<ValueId> fold_into_producer(Rewriter& rewriter, Node& node, std::optional<DType> asked) {
  Graph& graph = rewriter.graph();
  const std::optional<ValueId> variable = sole_variable(graph, node);
  if (!variable) return {};
  const auto input = std::ranges::find(node.inputs, *variable);
  const ValueId x = *input;
  const Node* found = rewriter.producer(x);
  if (found == nullptr || !(found->is<Conv>() || found->is<MatMul>()) || !is_float(graph[found->inputs[0]].type) ||
      !rewriter.is_sole_reader(input - node.inputs.begin()) || !reads_elementwise(graph, node, x)) {
    return {};
  }
  Node producer = *found;
  const bool has_bias = producer.inputs.size() == 3;
  if (has_bias && !graph[producer.inputs[2]].constant) return {};
  const std::optional<Affine> affine = as_affine(graph, node, x, producer.is<Conv>() ? 1 : graph[x].rank() - 1);
  if (!affine || (affine->scale && !graph[producer.inputs[1]].constant)) return {};

  const DType own_type = graph[producer.inputs[1]].type;
  const DType storage = own_type == DType::F64 ? own_type : asked.value_or(own_type);
  if (peak_of(*graph[affine->shift].constant) > kLargestShift ||
      (affine->scale && !stay_in_range(graph, producer, *graph[*affine->scale].constant, storage))) {
    return {};
  }
  // They are rounded once, to the type that they end up in.
  const DType type = storage == own_type ? own_type : compute_type(own_type);

  MapBuilder map(graph, graph[affine->shift].shape);
  Scalar bias = map.read(affine->shift);
  if (has_bias) {
    const Scalar old = map.read(producer.inputs[2]);
    bias = bias + (affine->scale ? old * map.read(*affine->scale) : old);
  }
  ValueId weights = producer.inputs[1];
  if (affine->scale) {
    MapBuilder scaled(graph, graph[weights].shape);
    const Scalar weight = scaled.read(weights);
    weights =
        fold_now(graph, scaled.add(weight * scaled.read(*affine->scale, {channel_of_weight(scaled, producer)}), type));
  }
  const ValueId folded_bias = fold_now(graph, map.add(bias, graph[weights].type));
  if (!is_finite(*graph[folded_bias].constant)) return {};
  merge_origins(producer.origins, node.origins);
  if (Tape* tape = Tape::current()) record_limits(graph, producer, *affine, folded_bias, storage, *tape);
  graph.current_origins = producer.origins;
  return {graph.add(producer.op, {producer.inputs[0], weights, folded_bias}, graph[node.output()].type)};
}

}  // namespace

Graph fold_affine(Graph graph, std::optional<DType> storage) {
  return Rewriter::run(std::move(graph),
                       [&](Rewriter& rewriter, Node& node) { return fold_into_producer(rewriter, node, storage); });
}

}  // namespace smelt
