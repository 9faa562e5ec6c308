#include "compiler/passes/split_reductions.h"

#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

constexpr int64_t kLongestRow = 16384;
constexpr int64_t kLongestSoftmax = 65536;
/// A stage combines between these many elements.
constexpr int64_t kShortestStage = 64;
constexpr int64_t kLongestStage = 1024;

int64_t row_length(const Shape& shape, const Dims& axes) { return element_count(permute(shape, axes)); }

/// Splits an axis into `[ceil(extent / inner), inner]`. What lies past its end does not change the combination.
ValueId split_axis(Graph& graph, ValueId value, int64_t axis, int64_t inner, Combiner combiner) {
  Shape shape = graph[value].shape;
  const int64_t extent = shape[axis];
  shape[axis] = ceil_div(extent, inner);
  shape.insert(shape.begin() + axis + 1, inner);
  MapBuilder map(graph, shape);
  Index index = map.coords();
  index[axis] = index[axis] * inner + index[axis + 1];
  index.erase(index.begin() + axis + 1);
  Scalar element = map.read(value, index);  // The last element repeats, which suits Max and Min.
  if (combiner <= Combiner::Product) element = select(index[axis] < extent, element, combiner == Combiner::Sum ? 0 : 1);
  return map.add(element, graph[value].type);
}

ValueId reduce_in_stages(Graph& graph, ValueId value, Combiner combiner, Dims axes, DType type) {
  const Shape shape = graph[value].shape;
  while (axes.size() > 1 && shape[axes.back()] == 1) axes.pop_back();
  if (is_staged_by_axis(shape, axes)) {
    const ValueId lines = graph.add(Reduce{combiner, {axes.back()}}, {value}, compute_type(type));
    return reduce_in_stages(graph, lines, combiner, {axes.begin(), axes.end() - 1}, type);
  }
  if (row_length(shape, axes) <= kLongestRow) return graph.add(Reduce{combiner, axes}, {value}, type);

  auto first = axes.end();
  int64_t length = 1;
  while (length * shape[first[-1]] <= kLongestStage) length *= shape[*--first];
  Dims stage(first, axes.end());
  ValueId partial = 0;
  if (length >= kShortestStage) {
    partial = graph.add(Reduce{combiner, stage}, {value}, compute_type(type));
  } else {
    const int64_t axis = first[-1];
    const int64_t inner = kLongestStage / length;
    Shape reduced = shape;
    reduced[axis] = ceil_div(shape[axis], inner);
    for (int64_t& later : stage) reduced[later++] = 1;
    stage.insert(stage.begin(), axis + 1);
    const ValueId parts = split_axis(graph, value, axis, inner, combiner);
    partial = reshape(graph, graph.add(Reduce{combiner, stage}, {parts}, compute_type(type)), reduced);
  }
  return reduce_in_stages(graph, partial, combiner, axes, type);
}

// Each use of `x - centre` below is a Map of its own, so that all of them fuse and no second full tensor is stored.

ValueId spell_out(Graph& graph, const Norm& norm, ValueId x, DType type) {
  const DType wide = compute_type(type);
  const auto count = static_cast<double>(row_length(graph[x].shape, norm.axes));
  const auto mean_of = [&](ValueId value, const std::function<Scalar(Scalar)>& then) {
    const ValueId sum = reduce_in_stages(graph, value, Combiner::Sum, norm.axes, wide);
    return elementwise(graph, {sum}, [&](const auto& e) { return then(e[0] / count); });
  };
  const ValueId mean = norm.centred ? mean_of(x, std::identity()) : graph.add_constant(Tensor(wide, {}));
  const ValueId squares =
      elementwise(graph, {x, mean}, [](const auto& e) { return (e[0] - e[1]) * (e[0] - e[1]); }, wide);
  const ValueId scale = mean_of(squares, [&](Scalar variance) { return 1 / unary(Op::Sqrt, variance + norm.epsilon); });
  return elementwise(graph, {x, mean, scale}, [](const auto& e) { return (e[0] - e[1]) * e[2]; }, type);
}

ValueId spell_out(Graph& graph, const Softmax& softmax, ValueId x, DType type) {
  const DType wide = compute_type(type);
  const ValueId largest = reduce_in_stages(graph, x, Combiner::Max, softmax.axes, wide);
  const auto power = [](const std::vector<Scalar>& e) { return unary(Op::Exp, e[0] - e[1]); };
  const ValueId sum =
      reduce_in_stages(graph, elementwise(graph, {x, largest}, power, wide), Combiner::Sum, softmax.axes, wide);
  const auto normalise = [&](const std::vector<Scalar>& e) {
    return softmax.log ? e[0] - e[1] - unary(Op::Log, e[2]) : power(e) / e[2];
  };
  return elementwise(graph, {x, largest, sum}, normalise, type);
}

/// A repetition of the last element never wins.
ValueId search_in_parts(Graph& graph, ValueId x, Combiner combiner, int64_t axis) {
  const ValueId places = graph.add(Reduce{combiner, {axis + 1}}, {split_axis(graph, x, axis, kLongestStage, combiner)});
  const auto winner_of = [&](MapBuilder& map, const Index& part) {
    Index place = part;
    place.insert(place.begin() + axis + 1, map.integer(0));
    return part[axis] * kLongestStage + clamp(map.read(places, place), 0, kLongestStage - 1);
  };

  Shape shape = graph[x].shape;
  shape[axis] = graph[places].shape[axis];
  MapBuilder winners(graph, shape);
  Index source = winners.coords();
  source[axis] = winner_of(winners, source);
  const ValueId best = graph.add(Reduce{combiner, {axis}}, {winners.add(winners.read(x, source), graph[x].type)});

  MapBuilder result(graph, graph[best].shape);
  Index part = result.coords();
  part[axis] = clamp(result.read(best), 0, shape[axis] - 1);
  return result.add(winner_of(result, part), DType::I64);
}

std::vector<ValueId> split_search(Rewriter& rewriter, Node& node) {
  constexpr int64_t kFewRows = 128;  // With more, a block for each occupies the GPU.
  Graph& graph = rewriter.graph();
  const Reduce* op = node.as<Reduce>();
  if (op == nullptr || !gives_position(op->combiner) || op->axes.size() != 1 ||
      graph[node.inputs[0]].shape[op->axes[0]] <= kLongestRow || graph[node.output()].size() > kFewRows) {
    return {};
  }
  return {search_in_parts(graph, node.inputs[0], op->combiner, op->axes[0])};
}

std::vector<ValueId> split(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  const DType type = graph[node.output()].type;
  const auto longer = [&](const Dims& axes, int64_t limit) {
    return row_length(graph[node.inputs[0]].shape, axes) > limit;
  };
  if (const Reduce* op = node.as<Reduce>();
      op != nullptr && !gives_position(op->combiner) &&
      (longer(op->axes, kLongestRow) || is_staged_by_axis(graph[node.inputs[0]].shape, op->axes))) {
    return {reduce_in_stages(graph, node.inputs[0], op->combiner, op->axes, type)};
  }
  if (const Norm* op = node.as<Norm>();
      op != nullptr && (longer(op->axes, kLongestRow) || is_staged_by_axis(graph[node.inputs[0]].shape, op->axes))) {
    return {spell_out(graph, *op, node.inputs[0], type)};
  }
  if (const Softmax* op = node.as<Softmax>(); op != nullptr && longer(op->axes, kLongestSoftmax)) {
    return {spell_out(graph, *op, node.inputs[0], type)};
  }
  return {};
}

}  // namespace

bool is_staged_by_axis(const Shape& shape, const Dims& axes) {
  constexpr int64_t kEnoughResults = 8192;
  constexpr int64_t kShortestLine = 16;
  const int64_t length = row_length(shape, axes);
  return length > kLongestStage && shape[axes.back()] <= kLongestStage &&
         element_count(shape) / length < kEnoughResults && shape[axes.back()] >= kShortestLine &&
         length / shape[axes.back()] >= kShortestLine;
}

Graph split_reductions(Graph graph) { return Rewriter::run(std::move(graph), split); }
Graph split_searches(Graph graph) { return Rewriter::run(std::move(graph), split_search); }

}  // namespace smelt
