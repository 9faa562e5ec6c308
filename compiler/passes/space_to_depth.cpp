#include <algorithm>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

constexpr int64_t kFewChannels = 4;
/// Unfolding stores the input once for each tap, which takes a wide window and many results to repay.
constexpr int64_t kFewestUnfoldedTaps = 5;
constexpr int64_t kMostUnfoldedChannels = 40;
constexpr int64_t kFewestColumns = 16;
constexpr double kFewestProducts = 5e7;

/// `result[n, (c, phase...), p...] = value[n, c, p * step + phase - pad...]`, and 0 outside the value.
ValueId regroup(Graph& graph, ValueId value, const Dims& block, const Dims& steps, const Dims& pads,
                const Shape& spatial) {
  const Shape from = graph[value].shape;
  Shape channel_parts{from[1]};
  channel_parts.insert(channel_parts.end(), block.begin(), block.end());
  Shape shape{from[0], element_count(channel_parts)};
  shape.insert(shape.end(), spatial.begin(), spatial.end());

  MapBuilder map(graph, shape);
  Index index = map.coords();
  const Index parts = map.unflatten(index[1], channel_parts);
  index[1] = parts[0];
  for (size_t axis = 0; axis < block.size(); ++axis)
    index[axis + 2] = index[axis + 2] * steps[axis] + parts[axis + 1] - pads[axis];
  return map.add(map.read_or(value, index, 0), graph[value].type);
}

/// Moves blocks of taps into the channels. Along each axis, a block is as long as the stride or as the whole window.
void move_into_channels(Graph& graph, Node& node, const Dims& block) {
  const Window window = node.as<Conv>()->window;
  const size_t rank = block.size();
  const Dims zeros(rank, 0);
  Window blocked{.strides = Dims(rank, 1), .dilations = Dims(rank, 1), .pads_begin = zeros, .pads_end = zeros};
  Shape spatial;
  for (size_t axis = 0; axis < rank; ++axis) {
    blocked.size.push_back(ceil_div(window.size[axis], block[axis]));
    spatial.push_back(graph[node.output()].shape[axis + 2] + blocked.size[axis] - 1);
  }
  node.inputs[0] = regroup(graph, node.inputs[0], block, window.strides, window.pads_begin, spatial);
  node.inputs[1] = fold_now(graph, regroup(graph, node.inputs[1], block, block, zeros, blocked.size));
  node.op = Conv{blocked};
}

/// The window of a plain Conv on a few channels, or null.
const Window* window_of_stem(const Graph& graph, const Node& node) {
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr || conv->transposed || conv->groups != 1 || !graph[node.inputs[1]].constant) return nullptr;
  const Value& x = graph[node.inputs[0]];
  const bool suits = x.shape[1] <= kFewChannels && (compute_type(x.type) == DType::F32 || is_byte(x.type)) &&
                     conv->window.dilations == Dims(conv->window.size.size(), 1);
  return suits ? &conv->window : nullptr;
}

bool is_strided(const Window& window) { return window.strides != Dims(window.size.size(), 1); }

}  // namespace

Graph space_to_depth(Graph graph) {
  return Rewriter::run(std::move(graph), [](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    const Window* window = window_of_stem(rewriter.graph(), node);
    if (window != nullptr && is_strided(*window) &&
        std::ranges::equal(window->strides, window->size, std::less_equal()))
      move_into_channels(rewriter.graph(), node, Dims(window->strides));
    return {};
  });
}

Graph unfold_taps(Graph graph) {
  return Rewriter::run(std::move(graph), [](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    const Window* window = window_of_stem(current, node);
    if (window == nullptr || is_strided(*window) || window->size.back() < kFewestUnfoldedTaps ||
        window->size.back() * current[node.inputs[0]].shape[1] > kMostUnfoldedChannels ||
        current[node.output()].shape[1] < kFewestColumns || product_count(current, node) < kFewestProducts) {
      return {};
    }
    Dims block(window->size.size(), 1);
    block.back() = window->size.back();
    move_into_channels(current, node, block);
    return {};
  });
}

}  // namespace smelt
