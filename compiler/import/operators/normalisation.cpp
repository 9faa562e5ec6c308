#include <algorithm>

#include "compiler/import/helpers.h"
#include "compiler/import/normalisation.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

using Elements = std::vector<Scalar>;

constexpr double kDefaultEpsilon = 1e-5;

void require_channels(NodeContext& node) {
  require(node.rank(0) >= 2, "the input {} has no channel axis", format_shape(node.shape(0)));
}

/// smelt computes statistics in f32, or in f64 for f64 data; `stash_type` may ask for no more than a float type.
void accept_stash_type(NodeContext& node) {
  require(is_float(node.element_type("stash_type", DType::F32)), "stash_type must be a float type");
}

ValueId variance_over(Graph& graph, ValueId x, ValueId mean, const Dims& axes) {
  const DType type = compute_type(graph[x].type);
  const auto square = [](const Elements& e) { return binary(Op::Pow, e[0] - e[1], 2); };
  return mean_over(graph, elementwise(graph, {x, mean}, square, type), axes, type);
}

/// The statistics of the batch itself, which also update the running ones.
std::pair<ValueId, ValueId> batch_statistics(NodeContext& node, double momentum) {
  Graph& graph = node.graph;
  const Dims axes = joined({{0}, axis_range(2, node.rank(0))});
  const ValueId mean = mean_over(graph, node.input(0), axes, compute_type(node.type(0)));
  const ValueId statistics[] = {reshape(graph, mean, node.shape(3)),
                                reshape(graph, variance_over(graph, node.input(0), mean, axes), node.shape(4))};
  const auto blend = [&](const Elements& e) {
    const Scalar kept = e[0] * momentum;
    return kept + cast(e[1], e[0].type()) * (1 - momentum);
  };
  for (const int i : {0, 1}) node.set_output(1 + i, elementwise(graph, {node.input(3 + i), statistics[i]}, blend));
  return {statistics[0], statistics[1]};
}

ValueId import_batch_normalization(NodeContext& node) {
  Graph& graph = node.graph;
  require_channels(node);
  require(node.flag("is_test", true), "is_test is 0, and training is not supported");
  const Shape channels = node.flag("spatial", true) ? Shape{node.shape(0)[1]} : tail(node.shape(0), 1);
  for (int index = 1; index <= 4; ++index) node.require_shape(index, channels, "each parameter");
  const double epsilon = node.real("epsilon", kDefaultEpsilon);
  const double momentum = node.real("momentum", 0.9);
  const auto [mean, variance] =
      node.flag("training_mode") ? batch_statistics(node, momentum) : std::pair(node.input(3), node.input(4));
  const DType type = compute_type(node.type(0));
  const auto scale_of = [&](const Elements& e) {
    const Scalar deviation = unary(Op::Sqrt, cast(e[1], type) + epsilon);
    return cast(e[0], type) / deviation;
  };
  const auto shift_of = [&](const Elements& e) {
    const Scalar scaled_mean = cast(e[1], type) * e[2];
    return cast(e[0], type) - scaled_mean;
  };
  const ValueId scale = elementwise(graph, {node.input(1), variance}, scale_of, type);
  const ValueId shift = elementwise(graph, {node.input(2), mean, scale}, shift_of, type);
  return scale_channels(graph, node.input(0), scale, shift, node.type(0));
}

ValueId import_instance_normalization(NodeContext& node) {
  require(node.rank(0) >= 3, "the input {} has no spatial axis", format_shape(node.shape(0)));
  for (const int index : {1, 2}) node.require_shape(index, {node.shape(0)[1]}, "the scale and the bias");
  const Norm norm{axis_range(2, node.rank(0)), node.real("epsilon", kDefaultEpsilon)};
  const ValueId normalised = node.graph.add(norm, {node.input(0)}, compute_type(node.type(0)));
  return scale_channels(node.graph, normalised, node.input(1), node.input(2), node.type(0));
}

ValueId import_group_normalization(NodeContext& node) {
  Graph& graph = node.graph;
  require_channels(node);
  accept_stash_type(node);
  const Shape shape = node.shape(0);
  const int64_t groups = node.integer("num_groups");
  ValueId result = normalise_groups(graph, node.input(0), groups, node.real("epsilon", kDefaultEpsilon));
  // Opset 18 has a scale and a bias per group, and opset 21 has them per channel.
  const bool per_group = node.version < 21;
  for (const int index : {1, 2}) node.require_shape(index, {per_group ? groups : shape[1]}, "the scale and the bias");
  if (!per_group) result = reshape(graph, result, shape);
  return reshaped(graph, scale_channels(graph, result, node.input(1), node.input(2), node.type(0)), shape);
}

/// LayerNormalization and RMSNormalization.
template <bool Centred>
ValueId import_layer_normalization(NodeContext& node) {
  Graph& graph = node.graph;
  accept_stash_type(node);
  const Norm norm{axis_range(node.axis("axis", -1, node.rank(0)), node.rank(0)), node.real("epsilon", kDefaultEpsilon),
                  Centred};
  if (node.wants_output(1) || node.wants_output(2)) {
    const DType stash = node.element_type("stash_type", DType::F32);
    const NormStatistics statistics = norm_statistics(graph, node.input(0), norm);
    if (Centred) node.set_output(1, stored_as(graph, statistics.mean, stash));
    node.set_output(Centred ? 2 : 1, stored_as(graph, statistics.inverse_deviation, stash));
  }
  return layer_norm(graph, node.input(0), norm, node.input(1), node.has_input(2) ? node.input(2) : kNoValue);
}

ValueId import_lp_normalization(NodeContext& node) {
  Graph& graph = node.graph;
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  const auto power = [&](const Elements& e) { return p == 1 ? unary(Op::Abs, e[0]) : e[0] * e[0]; };
  const auto divide = [&](const Elements& e) {
    const Scalar quotient = e[0] / (p == 1 ? e[1] : unary(Op::Sqrt, e[1]));
    return select(equal(e[1], 0), 0, quotient);
  };
  const ValueId powers = elementwise(graph, {node.input(0)}, power, compute_type(node.type(0)));
  return elementwise(graph, {node.input(0), sum_over(graph, powers, {node.axis("axis", -1, node.rank(0))})}, divide);
}

/// The sums over neighbouring channels are a pool over [N, 1, C, everything else].
ValueId import_lrn(NodeContext& node) {
  Graph& graph = node.graph;
  require_channels(node);
  const Shape shape = node.shape(0);
  const int64_t size = node.integer("size");
  require(size > 0, "size must be positive, not {}", size);
  const ValueId squares =
      elementwise(graph, {node.input(0)}, [](const Elements& e) { return e[0] * e[0]; }, compute_type(node.type(0)));
  const Window window{{size, 1}, {1, 1}, {1, 1}, {(size - 1) / 2, 0}, {size / 2, 0}};
  const ValueId planes = reshape(graph, squares, {shape[0], 1, shape[1], element_count(tail(shape, 2))});
  const ValueId sums = reshape(graph, graph.add(Pool{Combiner::Sum, window}, {planes}), shape);
  return elementwise(graph, {node.input(0), sums}, [&](const Elements& e) {
    const Scalar base = e[1] * (node.real("alpha", 1e-4) / static_cast<double>(size)) + node.real("bias", 1);
    return e[0] / binary(Op::Pow, base, node.real("beta", 0.75));
  });
}

ValueId import_mean_variance_normalization(NodeContext& node) {
  Graph& graph = node.graph;
  Dims axes = normalise_axes(node.integers("axes", {0, 2, 3}), node.rank(0));
  if (axes.empty()) axes = identity_order(node.rank(0));
  std::ranges::sort(axes);
  const ValueId mean = mean_over(graph, node.input(0), axes, compute_type(node.type(0)));
  return elementwise(graph, {node.input(0), mean, variance_over(graph, node.input(0), mean, axes)},
                     [](const Elements& e) {
                       const Scalar deviation = unary(Op::Sqrt, e[2]) + 1e-9;
                       return (e[0] - e[1]) / deviation;
                     });
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", import_batch_normalization, "Training outputs from opset 14 on only."},
    {"GroupNormalization", import_group_normalization},
    {"InstanceNormalization", import_instance_normalization},
    {"LRN", import_lrn},
    {"LayerNormalization", import_layer_normalization<true>},
    {"LpNormalization", import_lp_normalization},
    {"MeanVarianceNormalization", import_mean_variance_normalization},
    {"RMSNormalization", import_layer_normalization<false>},
};

}  // namespace

ValueId layer_norm(Graph& graph, ValueId x, const Norm& norm, ValueId scale, ValueId bias) {
  const ValueId normalised = graph.add(norm, {x}, compute_type(graph[x].type));
  MapBuilder map(graph, graph[x].shape);
  Scalar result = cast(map.read(normalised), compute_type(graph[scale].type));
  result = result * map.read(scale);
  if (bias != kNoValue) result = result + cast(map.read(bias), result.type());
  return map.add(result, graph[scale].type);
}

NormStatistics norm_statistics(Graph& graph, ValueId x, const Norm& norm) {
  const DType type = compute_type(graph[x].type);
  ValueId mean = mean_over(graph, x, norm.axes, type);
  if (!norm.centred) mean = filled(graph, type, Shape(graph[mean].shape), 0);
  const auto invert = [&](const Elements& e) { return 1 / unary(Op::Sqrt, e[0] + norm.epsilon); };
  return {mean, elementwise(graph, {variance_over(graph, x, mean, norm.axes)}, invert)};
}

ValueId normalise_groups(Graph& graph, ValueId x, int64_t groups, double epsilon) {
  const Shape shape = graph[x].shape;
  require(groups > 0 && shape[1] % groups == 0, "{} channels do not split into {} groups", shape[1], groups);
  const ValueId grouped = reshape(graph, x, joined({{shape[0], groups, shape[1] / groups}, tail(shape, 2)}));
  return graph.add(Norm{axis_range(2, std::ssize(shape) + 1), epsilon}, {grouped}, compute_type(graph[x].type));
}

ValueId scale_channels(Graph& graph, ValueId x, ValueId scale, ValueId shift, DType type) {
  MapBuilder map(graph, graph[x].shape);
  const Index channel = part(map.coords(), 1, 1 + graph[scale].rank());
  const Scalar element = map.read(x);
  const Scalar scaled = element * cast(map.read(scale, channel), element.type());
  return map.add(scaled + cast(map.read(shift, channel), element.type()), type);
}

Family normalisation_operators() { return {"Normalisation", kOperators}; }

}  // namespace smelt::importer
