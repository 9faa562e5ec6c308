#include <algorithm>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

constexpr int64_t kFewChannels = 4;

/// `result[n, (c, phase...), p...] = value[n, c, p * block + phase - pad...]`, and 0 outside the value.
ValueId regroup(Graph& graph, ValueId value, const Dims& block, const Dims& pads, const Shape& spatial) {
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
    index[axis + 2] = index[axis + 2] * block[axis] + parts[axis + 1] - pads[axis];
  return map.add(map.read_or(value, index, 0), graph[value].type);
}

std::vector<ValueId> rewrite_stem(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr || conv->transposed || conv->groups != 1 || !graph[node.inputs[1]].constant) return {};
  const Window& window = conv->window;
  const size_t rank = window.size.size();
  const Value& x = graph[node.inputs[0]];
  if (x.shape[1] > kFewChannels || (compute_type(x.type) != DType::F32 && !is_byte(x.type)) ||
      window.strides == Dims(rank, 1) || window.dilations != Dims(rank, 1) ||
      !std::ranges::equal(window.strides, window.size, std::less_equal())) {
    return {};
  }

  const Dims zeros(rank, 0);
  Window blocked{.strides = Dims(rank, 1), .dilations = Dims(rank, 1), .pads_begin = zeros, .pads_end = zeros};
  Shape spatial;
  for (size_t axis = 0; axis < rank; ++axis) {
    blocked.size.push_back(ceil_div(window.size[axis], window.strides[axis]));
    spatial.push_back(graph[node.output()].shape[axis + 2] + blocked.size[axis] - 1);
  }
  node.inputs[0] = regroup(graph, node.inputs[0], window.strides, window.pads_begin, spatial);
  node.inputs[1] = fold_now(graph, regroup(graph, node.inputs[1], window.strides, zeros, blocked.size));
  node.op = Conv{blocked};
  return {};
}

}  // namespace

Graph space_to_depth(Graph graph) { return Rewriter::run(std::move(graph), rewrite_stem); }

}  // namespace smelt
