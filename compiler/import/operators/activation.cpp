#include "compiler/import/activations.h"
#include "compiler/import/bounded/tracker.h"
#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

/// `function` of each element of the node's input.
template <typename Function>
ValueId activate(NodeContext& node, Function function) {
  MapBuilder map(node.graph, node.shape(0));
  return map.add(function(map.read(node.input(0))), node.type(0));
}

template <Scalar (*Function)(Scalar)>
ValueId import_plain(NodeContext& node) {
  return activate(node, Function);
}

Scalar sigmoid(Scalar x) { return unary(Op::Sigmoid, x); }
Scalar hyperbolic_tangent(Scalar x) { return unary(Op::Tanh, x); }
Scalar mish(Scalar x) { return x * hyperbolic_tangent(softplus(x)); }

ValueId import_celu(NodeContext& node) {
  const double alpha = node.real("alpha", 1);
  return activate(node, [&](Scalar x) { return select(x < 0, unary(Op::Expm1, x / alpha) * alpha, x); });
}

ValueId import_clip(NodeContext& node) {
  MapBuilder map(node.graph, node.shape(0));
  Scalar x = map.read(node.input(0));
  const auto bound = [&](Op op, int index, const char* name) {
    if (node.has(name)) x = binary(op, x, node.real(name, 0));
    if (node.has_input(index)) x = binary(op, x, read_scalar(map, node, index));
  };
  bound(Op::Max, 1, "min");
  bound(Op::Min, 2, "max");
  return map.add(x, node.type(0));
}

ValueId import_elu(NodeContext& node) {
  return activate(node, [&](Scalar x) { return elu(x, node.real("alpha", 1)); });
}

ValueId import_gelu(NodeContext& node) {
  const bool exact = node.choice("approximate", {"none", "tanh"}) == "none";
  return activate(node, [&](Scalar x) { return gelu(x, exact); });
}

ValueId import_hard_sigmoid(NodeContext& node) {
  return activate(node, [&](Scalar x) { return hard_sigmoid(x, node.real("alpha", 0.2), node.real("beta", 0.5)); });
}

ValueId import_leaky_relu(NodeContext& node) {
  return activate(node, [&](Scalar x) { return leaky_relu(x, node.real("alpha", 0.01)); });
}

ValueId import_prelu(NodeContext& node) {
  ValueId slope = node.input(1);
  if (node.version < 7 && node.rank(1) == 1 && node.rank(0) > 2) {
    // The slopes used to be per channel.
    slope = reshape(node.graph, slope, joined({node.shape(1), Dims(node.rank(0) - 2, 1)}));
  }
  MapBuilder map(node.graph, node.shape(0));
  const Scalar x = map.read(node.input(0));
  const Scalar scaled = x * map.read(slope);
  return map.add(select(x < 0, scaled, x), node.type(0));
}

ValueId import_selu(NodeContext& node) {
  const double alpha = node.real("alpha", 1.6732632423543772);
  return activate(node, [&](Scalar x) { return elu(x, alpha) * node.real("gamma", 1.0507009873554805); });
}

ValueId import_shrink(NodeContext& node) {
  const double threshold = node.real("lambd", 0.5);
  const double bias = node.real("bias", 0);
  return activate(node, [&](Scalar x) {
    if (!is_float(x.type())) x = cast(x, DType::F64);
    const Scalar above = select(x > threshold, x - bias, 0);
    const Scalar below = x + bias;
    return select(x < -threshold, below, above);
  });
}

ValueId import_swish(NodeContext& node) {
  return activate(node, [&](Scalar x) { return swish(x, node.real("alpha", 1)); });
}

ValueId import_thresholded_relu(NodeContext& node) {
  return activate(node, [&](Scalar x) { return thresholded_relu(x, node.real("alpha", 1)); });
}

/// Before opset 13, the axes from `axis` on count as one.
Dims softmax_axes(NodeContext& node) {
  if (node.version >= 13) return {node.axis("axis", -1, node.rank(0))};
  return axis_range(node.axis("axis", 1, node.rank(0)), node.rank(0));
}

template <bool Log>
ValueId import_softmax(NodeContext& node) {
  return node.graph.add(Softmax{softmax_axes(node), Log}, {node.input(0)});
}

ValueId import_hardmax(NodeContext& node) {
  const Dims axes = softmax_axes(node);
  const ValueId best = node.graph.add(Reduce{Combiner::ArgMax, axes}, {node.input(0)});
  MapBuilder map(node.graph, node.shape(0));
  Index within;
  for (const int64_t axis : axes) within.push_back(map.coord(axis));
  const Scalar position = map.flatten(within, row_major_strides(permute(node.shape(0), axes)));
  const Index shape = node.lengths.shape_of(node.input(0));
  return node.lengths.declare(map.add(equal(position, map.read(best)), node.type(0)), shape);
}

constexpr Operator kOperators[] = {
    {"Celu", import_celu},
    {"Clip", import_clip},
    {"Elu", import_elu},
    {"Gelu", import_gelu},
    {"HardSigmoid", import_hard_sigmoid},
    {"HardSwish", import_plain<hard_swish>},
    {"Hardmax", import_hardmax},
    {"LeakyRelu", import_leaky_relu},
    {"LogSoftmax", import_softmax<true>},
    {"Mish", import_plain<mish>},
    {"PRelu", import_prelu},
    {"Relu", import_plain<relu>},
    {"Selu", import_selu},
    {"Shrink", import_shrink},
    {"Sigmoid", import_plain<sigmoid>},
    {"Softmax", import_softmax<false>},
    {"Softplus", import_plain<softplus>},
    {"Softsign", import_plain<softsign>},
    {"Swish", import_swish},
    {"Tanh", import_plain<hyperbolic_tangent>},
    {"ThresholdedRelu", import_thresholded_relu},
};

}  // namespace

Family activation_operators() { return {"Activations", kOperators}; }

}  // namespace smelt::importer
