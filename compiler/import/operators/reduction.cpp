#include <algorithm>
#include <cmath>

#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

using Elements = std::vector<Scalar>;

ValueId apply_keepdims(NodeContext& node, ValueId reduced, const Dims& axes) {
  if (node.flag("keepdims", true)) return reduced;
  Shape shape = node.graph[reduced].shape;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  return reshaped(node.graph, reduced, shape);
}

/// Reduces `axes` of x, which may be none, to extent 1, in the type of x.
using Reduction = ValueId (*)(Graph& graph, ValueId x, const Dims& axes);

template <Reduction Function>
ValueId import_reduce(NodeContext& node) {
  Dims axes = normalise_axes(node.integers_from(1, "axes").value_or(Dims()), node.rank(0));
  if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = identity_order(node.rank(0));
  std::ranges::sort(axes);
  return apply_keepdims(node, Function(node.graph, node.input(0), axes), axes);
}

template <Combiner Kind>
ValueId combine(Graph& graph, ValueId x, const Dims& axes) {
  return axes.empty() ? x : graph.add(Reduce{Kind, axes}, {x});
}

ValueId mean(Graph& graph, ValueId x, const Dims& axes) { return mean_over(graph, x, axes, graph[x].type); }

Scalar as_real(Scalar x) { return is_float(x.type()) ? x : cast(x, DType::F64); }
Scalar absolute(Scalar x) { return unary(Op::Abs, x); }
Scalar square(Scalar x) { return x * x; }
Scalar root(Scalar x) { return unary(Op::Sqrt, as_real(x)); }
Scalar logarithm(Scalar x) { return unary(Op::Log, as_real(x)); }
Scalar unchanged(Scalar x) { return x; }

/// `After(sum(Before(x)))`.
template <Scalar (*Before)(Scalar), Scalar (*After)(Scalar)>
ValueId sum_between(Graph& graph, ValueId x, const Dims& axes) {
  const DType type = graph[x].type;
  const ValueId terms = elementwise(graph, {x}, [](const Elements& e) { return Before(e[0]); }, compute_type(type));
  return elementwise(graph, {sum_over(graph, terms, axes)}, [](const Elements& e) { return After(e[0]); }, type);
}

/// Shifted by the maximum, so that the exponentials do not overflow.
ValueId log_sum_exp(Graph& graph, ValueId x, const Dims& axes) {
  const DType type = graph[x].type;
  const DType real = is_float(type) ? compute_type(type) : DType::F64;
  const auto finite = [](const Elements& e) {
    const Scalar largest = as_real(e[0]);
    return select(absolute(largest) < HUGE_VAL, largest, 0);
  };
  const ValueId shift = elementwise(graph, {combine<Combiner::Max>(graph, x, axes)}, finite, real);
  const ValueId terms =
      elementwise(graph, {x, shift}, [](const Elements& e) { return unary(Op::Exp, as_real(e[0]) - e[1]); }, real);
  return elementwise(
      graph, {sum_over(graph, terms, axes), shift}, [](const Elements& e) { return logarithm(e[0]) + e[1]; }, type);
}

template <Combiner Kind>
ValueId import_arg_extreme(NodeContext& node) {
  Graph& graph = node.graph;
  const Shape shape = node.shape(0);
  const int64_t axis = node.axis("axis", 0, node.rank(0));
  require(shape[axis] > 0, "the axis {} has no elements", axis);
  const Reduce reduce{Kind, {axis}};
  if (!node.flag("select_last_index")) return apply_keepdims(node, graph.add(reduce, {node.input(0)}), {axis});
  Dims starts(shape.size(), 0);
  Dims steps(shape.size(), 1);
  starts[axis] = shape[axis] - 1;
  steps[axis] = -1;
  const ValueId from_end = graph.add(reduce, {crop(graph, node.input(0), shape, starts, steps)});
  return apply_keepdims(node, elementwise(graph, {from_end}, [&](const Elements& e) { return starts[axis] - e[0]; }),
                        {axis});
}

template <Combiner Kind>
ValueId import_cumulative(NodeContext& node) {
  const int64_t axis = normalise_axis(node.constant_scalar(1, "axis").integer(0), node.rank(0));
  return node.graph.add(Scan{Kind, axis, node.flag("exclusive"), node.flag("reverse")}, {node.input(0)});
}

ValueId import_top_k(NodeContext& node) {
  node.flag("sorted");  // A sorted result serves either way.
  const int64_t count = node.has_input(1) ? node.constant_scalar(1, "k").integer(0) : node.integer("k");
  const TopK top{node.axis("axis", -1, node.rank(0)), count, node.flag("largest", true)};
  const std::vector<ValueId> results = node.graph.add_node(top, {node.input(0)});
  node.set_output(1, results[1]);
  return results[0];
}

constexpr std::string_view kConstantAxes = "Constant axes.";

constexpr Operator kOperators[] = {
    {"ArgMax", import_arg_extreme<Combiner::ArgMax>},
    {"ArgMin", import_arg_extreme<Combiner::ArgMin>},
    {"CumProd", import_cumulative<Combiner::Product>, "Constant axis."},
    {"CumSum", import_cumulative<Combiner::Sum>, "Constant axis."},
    {"NegativeLogLikelihoodLoss", import_by_function_body},
    {"ReduceL1", import_reduce<sum_between<absolute, unchanged>>, kConstantAxes},
    {"ReduceL2", import_reduce<sum_between<square, root>>, kConstantAxes},
    {"ReduceLogSum", import_reduce<sum_between<unchanged, logarithm>>, kConstantAxes},
    {"ReduceLogSumExp", import_reduce<log_sum_exp>, kConstantAxes},
    {"ReduceMax", import_reduce<combine<Combiner::Max>>, kConstantAxes},
    {"ReduceMean", import_reduce<mean>, kConstantAxes},
    {"ReduceMin", import_reduce<combine<Combiner::Min>>, kConstantAxes},
    {"ReduceProd", import_reduce<combine<Combiner::Product>>, kConstantAxes},
    {"ReduceSum", import_reduce<combine<Combiner::Sum>>, kConstantAxes},
    {"ReduceSumSquare", import_reduce<sum_between<square, unchanged>>, kConstantAxes},
    {"SoftmaxCrossEntropyLoss", import_by_function_body},
    {"TopK", import_top_k},
};

}  // namespace

Family reduction_operators() { return {"Reductions", kOperators}; }

}  // namespace smelt::importer
