// Along an axis, the 3 taps of a result meet only 2 pixels of the small image. Which ones depends on its parity:
//
//     result 2i        w0 x[i-1] + (w1 + w2) x[i]
//     result 2i + 1                (w0 + w1) x[i] + w2 x[i+1]

#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// With fewer, memory bounds the layer, and the arithmetic that is saved would not show.
constexpr int64_t kFewestChannels = 64;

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

/// 2x2 weights, with the output channels once for each of the four parities.
ValueId by_parity(Graph& graph, ValueId weights) {
  const Shape shape = graph[weights].shape;
  MapBuilder map(graph, {4 * shape[0], shape[1], 2, 2});
  const Index channel = map.unflatten(map.coord(0), {2, 2, shape[0]});
  const auto meets = [&](int64_t axis, int64_t tap) {
    return equal(map.quotient(channel[axis] + (tap + 1), 2) - channel[axis], map.coord(axis + 2));
  };
  Scalar sum = map.real(0);
  for (int64_t tap = 0; tap < 9; ++tap) {
    const Scalar weight = map.read(weights, {channel[2], map.coord(1), map.integer(tap / 3), map.integer(tap % 3)});
    sum = sum + select(meets(0, tap / 3) && meets(1, tap % 3), weight, 0);
  }
  return fold_now(graph, map.add(sum, DType::F32));
}

std::vector<ValueId> rewrite(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  const Conv* conv = node.as<Conv>();
  const Dims ones(2, 1);
  if (conv == nullptr || conv->transposed || conv->groups != 1 || conv->window.size != Dims{3, 3} ||
      conv->window.strides != ones || conv->window.dilations != ones || conv->window.pads_begin != ones ||
      conv->window.pads_end != ones) {
    return {};
  }
  const Value result = graph[node.output()];
  // Sums of 16-bit weights might leave their type's range.
  if (result.type != DType::F32 || std::min(result.shape[1], graph[node.inputs[0]].shape[1]) < kFewestChannels ||
      !rewriter.is_sole_reader(0) || !has_constant_weights(graph, node)) {
    return {};
  }
  const std::optional<ValueId> image = doubled_by(graph, rewriter.producer(node.inputs[0]));
  if (!image) return {};

  const int64_t channels = result.shape[1];
  std::vector<ValueId> operands{*image, by_parity(graph, node.inputs[1])};
  if (node.inputs.size() == 3)
    operands.push_back(fold_now(graph, graph.add(Concat{0}, std::vector(4, node.inputs[2]))));
  const ValueId parts = graph.add(Conv{{{2, 2}, ones, ones, ones, ones}}, operands, result.type);
  MapBuilder map(graph, result.shape);
  Index index = map.coords();
  index[1] = (map.remainder(index[2], 2) * 2 + map.remainder(index[3], 2)) * channels + index[1];
  for (const int axis : {2, 3}) index[axis] = map.quotient(index[axis] + 1, 2);
  return {map.add(map.read(parts, index), result.type)};
}

}  // namespace

Graph convolve_before_upsampling(Graph graph) { return Rewriter::run(std::move(graph), rewrite); }

}  // namespace smelt
