#include "compiler/backends/native/reduction.h"

#include <algorithm>

#include "compiler/ir/node_kinds.h"

namespace smelt::native {
namespace {

Reduction::Term product_term(KernelWriter& writer, Scalar a, Scalar b) {
  const DType type = is_fp8(a.type()) ? DType::F32 : is_byte(a.type()) ? DType::I32 : a.type();
  const Scalar wide = cast(a, type);
  return {wide * cast(b, type), writer.integer(1, DType::Bool), writer.integer(0)};
}

Reduction describe(const Graph& graph, const Node& node, const Conv& conv) {
  const Shape input = graph[node.inputs[0]].shape;
  const int64_t group_inputs = input[1] / conv.groups;
  const int64_t group_outputs = graph[node.output()].shape[1] / conv.groups;
  Reduction reduction{.extents = conv.window.size, .bias_axis = 1};
  reduction.extents.push_back(group_inputs);
  reduction.term = [=](KernelWriter& writer, const Index& result, const Index& step) {
    Index x = result;
    const Scalar inside = slide(writer, conv.window, conv.transposed, input, step, x);
    x[1] = writer.quotient(result[1], group_outputs) * group_inputs + step.back();
    Index w = conv.transposed ? Index{x[1], writer.remainder(result[1], group_outputs)} : Index{result[1], step.back()};
    w.insert(w.end(), step.begin(), step.end() - 1);
    const Scalar element = select(inside, writer.read(node.inputs[0], x), 0);
    return product_term(writer, element, writer.read(node.inputs[1], w));
  };
  return reduction;
}

Reduction describe_matmul(const Graph& graph, const Node& node) {
  Reduction reduction{.extents = {graph[node.inputs[0]].shape.back()}, .bias_axis = graph[node.output()].rank() - 1};
  reduction.term = [=](KernelWriter& writer, const Index& result, const Index& step) {
    // A batch axis of extent 1 broadcasts because reads are clamped.
    Index a = result;
    Index b = result;
    a.back() = b.end()[-2] = step[0];
    const Scalar left = writer.read(node.inputs[0], a);
    return product_term(writer, left, writer.read(node.inputs[1], b));
  };
  return reduction;
}

Reduction describe(const Graph& graph, const Node& node, const Pool& pool) {
  const Shape input = graph[node.inputs[0]].shape;
  Reduction reduction{.combiner = pool.combiner, .extents = pool.window.size};
  reduction.term = [=](KernelWriter& writer, const Index& result, const Index& step) -> Reduction::Term {
    Index x = result;
    const Scalar inside = slide(writer, pool.window, false, input, step, x);
    return {writer.read(node.inputs[0], x), inside, writer.flatten(step, row_major_strides(pool.window.size))};
  };
  return reduction;
}

Reduction describe(const Task& task, const Node& node, const Reduce& reduce) {
  const Shape input = task.graph[node.inputs[0]].shape;
  Dims axes = input_order(task);
  std::erase_if(axes, [&](int64_t axis) { return !std::ranges::binary_search(reduce.axes, axis); });
  Reduction reduction{.combiner = reduce.combiner, .extents = permute(input, axes)};
  reduction.term = [=](KernelWriter& writer, const Index& result, const Index& step) -> Reduction::Term {
    Index x = result;
    for (size_t i = 0; i < axes.size(); ++i) x[axes[i]] = step[i];
    Index logical;
    for (const int64_t axis : reduce.axes) logical.push_back(x[axis]);
    return {writer.read(node.inputs[0], x), writer.integer(1, DType::Bool),
            writer.flatten(logical, row_major_strides(permute(input, reduce.axes)))};
  };
  return reduction;
}

}  // namespace

Scalar slide(KernelWriter& writer, const Window& window, bool transposed, const Shape& input, const Index& tap,
             Index& index) {
  Scalar inside = writer.integer(1, DType::Bool);
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    Scalar& position = index[axis + 2];
    const Scalar offset = tap[axis] * window.dilations[axis] - window.pads_begin[axis];
    if (transposed) {
      inside = inside && equal(writer.remainder(position - offset, window.strides[axis]), 0);
      position = writer.quotient(position - offset, window.strides[axis]);
    } else {
      position = position * window.strides[axis] + offset;
    }
    inside = inside && in_range(position, input[axis + 2]);
  }
  return inside;
}

Dims input_order(const Task& task) { return memory_order(task.graph[task.anchor().inputs[0]]); }

std::optional<Reduction> reduction_of(const Task& task) {
  const Node& node = task.anchor();
  std::optional<Reduction> reduction;
  if (const Conv* conv = node.as<Conv>()) reduction = describe(task.graph, node, *conv);
  if (node.is<MatMul>()) reduction = describe_matmul(task.graph, node);
  if (const Pool* pool = node.as<Pool>()) reduction = describe(task.graph, node, *pool);
  if (const Reduce* reduce = node.as<Reduce>()) reduction = describe(task, node, *reduce);
  if (reduction) reduction->type = task.graph[multiplies_bytes(task.graph, node) ? node.output() : node.inputs[0]].type;
  return reduction;
}

}  // namespace smelt::native
