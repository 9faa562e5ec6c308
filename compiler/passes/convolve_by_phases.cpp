// Along an axis of a transposed Conv with the stride s, a result meets only every s-th tap. Which ones depends on its
// phase, its position modulo s. So each phase is an ordinary Conv of the small image. With 4 taps, stride 2 and pad 1:
//
//     result 2i - 1    w2 x[i-1] + w0 x[i]
//     result 2i        w3 x[i-1] + w1 x[i]
//
// A 3x3 Conv after nearest upsampling is that with the taps v2, v1 + v2, v0 + v1 and v0.

#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

/// With fewer, memory bounds the layer, and the arithmetic that is saved would not show.
constexpr int64_t kFewestChannels = 64;
/// What must be saved to pay for the step that interleaves the phases: for each result, and in all.
constexpr int64_t kFewestProductsEach = 256;
constexpr double kFewestProducts = 2e7;

/// The image whose pixels a node repeats twice along both axes.
std::optional<ValueId> doubled_by(Graph& graph, const Node* node) {
  if (node == nullptr || !is_movement(*node)) return std::nullopt;
  const ValueId image = node->inputs[0];
  const Shape from = graph[image].shape;
  const Shape to = graph[node->output()].shape;
  if (from.size() != 4 || to != Shape{from[0], from[1], 2 * from[2], 2 * from[3]}) return std::nullopt;
  MapBuilder map(graph, to);
  const Index index{map.coord(0), map.coord(1), map.quotient(map.coord(2), 2), map.quotient(map.coord(3), 2)};
  return map.inline_map(*node, map.coords()).id == map.read(image, index).id ? std::optional(image) : std::nullopt;
}

/// The weights of an ordinary Conv, with the output channels once for each phase.
ValueId weights_by_phase(Graph& graph, ValueId weights, const Dims& strides, const Dims& size) {
  const Shape from = graph[weights].shape;
  Shape channels = strides;
  channels.push_back(from[1]);
  Shape shape{element_count(channels), from[0]};
  shape.insert(shape.end(), size.begin(), size.end());
  MapBuilder map(graph, shape);
  const Index phase = map.unflatten(map.coord(0), channels);
  Index index{map.coord(1), phase.back()};
  for (int64_t axis = 0; axis < std::ssize(size); ++axis)
    index.push_back(phase[axis] + (size[axis] - 1 - map.coord(axis + 2)) * strides[axis]);
  return fold_now(graph, map.add(map.read(weights, index), graph[weights].type));
}

/// Gives the result of a transposed Conv whose size is a multiple of its stride.
ValueId by_phases(Graph& graph, const Window& window, std::vector<ValueId> operands, const Value& result) {
  const size_t rank = window.size.size();
  Window phased{.strides = Dims(rank, 1), .dilations = Dims(rank, 1)};
  Dims offsets;  // Of the result among the interleaved phases.
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t taps = phased.size.emplace_back(window.size[axis] / stride);
    const int64_t first = std::min(floor_div(window.pads_begin[axis], stride), taps - 1);
    const int64_t last = floor_div(window.pads_begin[axis] + result.shape[axis + 2] - 1, stride);
    phased.pads_begin.push_back(taps - 1 - first);
    phased.pads_end.push_back(std::max(last + 1 - graph[operands[0]].shape[axis + 2], int64_t{0}));
    offsets.push_back(window.pads_begin[axis] - first * stride);
  }
  operands[1] = weights_by_phase(graph, operands[1], window.strides, phased.size);
  if (operands.size() == 3)
    operands[2] = fold_now(graph, graph.add(Concat{0}, std::vector(element_count(window.strides), operands[2])));
  const ValueId phases = graph.add(Conv{phased}, operands, result.type);

  MapBuilder map(graph, result.shape);
  Index index = map.coords();
  Scalar phase = map.integer(0);
  for (size_t axis = 0; axis < rank; ++axis) {
    const Scalar place = index[axis + 2] + offsets[axis];
    phase = phase * window.strides[axis] + map.remainder(place, window.strides[axis]);
    index[axis + 2] = map.quotient(place, window.strides[axis]);
  }
  index[1] = phase * result.shape[1] + index[1];
  return map.add(map.read(phases, index), result.type);
}

/// Where the windows lie side by side, the kernels save those products by themselves. Where a phase has fewer taps
/// than another, weights of 0 would spread a NaN.
std::vector<ValueId> rewrite_transposed(Graph& graph, const Node& node) {
  const Window& window = node.as<Conv>()->window;
  const Value result = graph[node.output()];
  const auto divides = [](int64_t stride, int64_t size) { return size % stride == 0; };
  const int64_t taps = element_count(window.size);
  const int64_t saved = graph[node.inputs[0]].shape[1] * (taps - taps / element_count(window.strides));
  if (!std::ranges::equal(window.strides, window.size, divides) || window.strides == window.size ||
      window.dilations != Dims(window.size.size(), 1) || compute_type(graph[node.inputs[0]].type) != DType::F32 ||
      saved < kFewestProductsEach ||
      static_cast<double>(saved) * static_cast<double>(result.size()) < kFewestProducts) {
    return {};
  }
  return {by_phases(graph, window, node.inputs, result)};
}

/// The 4x4 weights of the transposed Conv that does what these 3x3 ones do after upsampling.
ValueId with_upsampling(Graph& graph, ValueId weights) {
  const Shape shape = graph[weights].shape;
  MapBuilder map(graph, {shape[1], shape[0], 4, 4});
  Scalar sum = map.real(0);
  for (int64_t tap = 0; tap < 4; ++tap)
    sum = sum +
          map.read_or(weights, {map.coord(1), map.coord(0), 2 + tap / 2 - map.coord(2), 2 + tap % 2 - map.coord(3)}, 0);
  return fold_now(graph, map.add(sum, DType::F32));
}

std::vector<ValueId> rewrite_upsampled(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Window& window = node.as<Conv>()->window;
  const Dims ones(2, 1);
  const Value result = graph[node.output()];
  // Sums of 16-bit weights might leave their type's range.
  if (window.size != Dims{3, 3} || window.strides != ones || window.dilations != ones || window.pads_begin != ones ||
      window.pads_end != ones || result.type != DType::F32 ||
      std::min(result.shape[1], graph[node.inputs[0]].shape[1]) < kFewestChannels || !rewriter.is_sole_reader(0)) {
    return {};
  }
  const std::optional<ValueId> image = doubled_by(graph, rewriter.producer(node.inputs[0]));
  if (!image) return {};
  std::vector<ValueId> operands = node.inputs;
  operands[0] = *image;
  operands[1] = with_upsampling(graph, operands[1]);
  return {by_phases(graph, {{4, 4}, {2, 2}, ones, ones, ones}, operands, result)};
}

std::vector<ValueId> rewrite(Rewriter& rewriter, Node& node) {
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr || conv->groups != 1 || !has_constant_weights(rewriter.graph(), node)) return {};
  return conv->transposed ? rewrite_transposed(rewriter.graph(), node) : rewrite_upsampled(rewriter, node);
}

}  // namespace

Graph convolve_by_phases(Graph graph) { return Rewriter::run(std::move(graph), rewrite); }

}  // namespace smelt
