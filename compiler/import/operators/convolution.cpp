#include <algorithm>

#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"
#include "compiler/import/window.h"

namespace smelt::importer {
namespace {

ValueId add_conv(NodeContext& node, const Conv& conv) {
  std::vector<ValueId> operands{node.input(0), node.input(1)};
  if (node.has_input(2)) operands.push_back(node.input(2));
  return node.graph.add(conv, operands);
}

ValueId import_conv(NodeContext& node) { return add_conv(node, read_conv(node, node.shape(0), node.shape(1))); }

ValueId import_conv_transpose(NodeContext& node) {
  const Shape input = node.shape(0);
  Window window = read_window(node, kernel_of(node, input, node.shape(1)));
  const size_t rank = window.size.size();
  const std::string_view mode = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  const Dims extra = node.integers("output_padding", Dims(rank));
  Dims wanted = node.integers("output_shape");
  if (wanted.size() == rank + 2) wanted = tail(wanted, 2);
  require(extra.size() == rank && (wanted.empty() || wanted.size() == rank),
          "output_padding and output_shape must have an entry per spatial axis");
  require(element_count(wanted) > 0, "output_shape must be positive");
  require(mode == "NOTSET" || joined({window.pads_begin, window.pads_end}) == Dims(2 * rank),
          "pads contradicts auto_pad {}", mode);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    require(extra[axis] >= 0 && extra[axis] < std::max(stride, window.dilations[axis]),
            "output_padding must be less than the stride or the dilation, but is {}", format_dims(extra));
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const int64_t full = checked_add(checked_mul(input[axis + 2] - 1, stride), window.reach(axis) + extra[axis]);
      const int64_t total = full - (wanted.empty() ? checked_mul(input[axis + 2], stride) : wanted[axis]);
      // An output that is larger than the windows cover grows at its end.
      window.pads_begin[axis] = total < 0 ? 0 : mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      window.pads_end[axis] = total - window.pads_begin[axis];
    }
    window.pads_end[axis] -= extra[axis];
  }
  return add_conv(node, {window, node.integer("group", 1), true});
}

/// Each image position sums, over the taps, the column that put that tap there.
ValueId import_col2im(NodeContext& node) {
  const Shape image = node.constant_integers(1, "image shape");
  const Window window = read_window(node, node.constant_integers(2, "block shape"));
  const int64_t rank = std::ssize(image);
  const Shape columns = node.shape(0);
  const int64_t taps = element_count(window.size);
  require(columns.size() == 3 && columns[1] % taps == 0, "the input {} does not hold blocks of {}",
          format_shape(columns), format_shape(window.size));
  const Shape result = joined({{columns[0], columns[1] / taps}, image});
  element_count(result);  // Refuses a negative or overflowing shape.
  const Shape blocks = tail(infer_results(Pool{Combiner::Max, window}, {{DType::F32, result}})[0].shape, 2);
  require(element_count(blocks) == columns[2], "the input has {} blocks, but the image takes {}", columns[2],
          format_shape(blocks));

  return sum_of_terms(node.graph, result, window.size, node.type(0),
                      [&](MapBuilder& map, const Index& at, const Index& tap) {
                        Scalar covered = map.integer(1, DType::Bool);
                        Index block;
                        for (int64_t axis = 0; axis < rank; ++axis) {
                          const Scalar position = at[axis + 2] + window.pads_begin[axis];
                          const Scalar start = position - tap[axis] * window.dilations[axis];
                          block.push_back(map.quotient(start, window.strides[axis]));
                          covered = covered && equal(map.remainder(start, window.strides[axis]), 0);
                          covered = covered && in_range(block.back(), blocks[axis]);
                        }
                        const Scalar row = map.flatten(tap, row_major_strides(window.size));
                        const Index source{at[0], at[1] * taps + row, map.flatten(block, row_major_strides(blocks))};
                        return select(covered, map.read(node.input(0), source), 0);
                      });
}

/// How many taps of each window along an axis lie within `low` to `high` of the input.
Tensor count_taps(NodeContext& node, const Window& window, size_t axis, int64_t outputs, int64_t low, int64_t high) {
  Tensor counts = node.make_table(compute_type(node.type(0)), {outputs});
  for (int64_t output = 0; output < outputs; ++output) {
    const int64_t start = output * window.strides[axis] - window.pads_begin[axis];
    const int64_t first = std::max<int64_t>(ceil_div(low - start, window.dilations[axis]), 0);
    const int64_t end = std::min(ceil_div(high - start, window.dilations[axis]), window.size[axis]);
    counts.set_integer(output, std::max<int64_t>(end - first, 0));
  }
  return counts;
}

ValueId import_average_pool(NodeContext& node) {
  Graph& graph = node.graph;
  const auto [declared, window] = read_pool_window(node);
  const bool counts_pads = node.flag("count_include_pad");
  const ValueId sums = graph.add(Pool{Combiner::Sum, window}, {node.input(0)}, compute_type(node.type(0)));
  MapBuilder map(graph, graph[sums].shape);
  const Scalar sum = map.read(sums);
  Scalar divisor = scalar_like(sum, 1);
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const int64_t low = counts_pads ? -declared.pads_begin[axis] : 0;
    const int64_t high = node.shape(0)[axis + 2] + (counts_pads ? declared.pads_end[axis] : 0);
    const int64_t outputs = map.domain()[axis + 2];
    const int64_t last_end = (outputs - 1) * window.strides[axis] - window.pads_begin[axis] + window.reach(axis);
    if (low == -window.pads_begin[axis] && last_end <= high) {
      divisor = divisor * window.size[axis];
    } else {
      const ValueId counts = graph.add_constant(count_taps(node, window, axis, outputs, low, high));
      divisor = divisor * map.read(counts, {map.coord(axis + 2)});
    }
  }
  return map.add(sum / divisor, node.type(0));
}

/// MaxPool's second output: where each maximum lies in the flattened input.
ValueId maximum_positions(NodeContext& node, const Window& window, bool column_major) {
  const Shape input = node.shape(0);
  const ValueId taps = node.graph.add(Pool{Combiner::ArgMax, window}, {node.input(0)});
  MapBuilder map(node.graph, node.graph[taps].shape);
  const Index tap = map.unflatten(clamp(map.read(taps), 0, element_count(window.size) - 1), window.size);
  Index index = map.coords();
  for (size_t axis = 0; axis < tap.size(); ++axis) {
    const Scalar start = index[axis + 2] * window.strides[axis] - window.pads_begin[axis];
    index[axis + 2] = start + tap[axis] * window.dilations[axis];
  }
  Dims order = identity_order(input.size());
  if (column_major) std::reverse(order.begin() + 2, order.end());
  return map.add(map.flatten(index, dense_strides(input, order)), DType::I64);
}

ValueId import_max_pool(NodeContext& node) {
  const Window window = read_pool_window(node).window;
  const bool column_major = node.flag("storage_order");
  if (node.wants_output(1)) node.set_output(1, maximum_positions(node, window, column_major));
  return node.graph.add(Pool{Combiner::Max, window}, {node.input(0)});
}

ValueId import_max_unpool(NodeContext& node) {
  Graph& graph = node.graph;
  const Window window = read_padded_window(node, node.integers("kernel_shape"), node.shape(0));
  require(node.shape(1) == node.shape(0), "the indices must have the input's shape");
  Shape shape = node.shape(0);
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    shape[axis + 2] = checked_add(checked_mul(shape[axis + 2] - 1, window.strides[axis]),
                                  window.size[axis] - window.pads_begin[axis] - window.pads_end[axis]);
  }
  require(!node.has_input(2) || node.constant_integers(2, "output shape") == shape,
          "an output shape other than {} is not supported: ONNX's tests and runtimes disagree on what the indices "
          "then mean",
          format_shape(shape));
  const int64_t size = element_count(shape);
  const Shape flat{1, graph[node.input(0)].size(), 1};
  const ValueId indices = elementwise(graph, {reshape(graph, node.input(1), flat)},
                                      [&](const auto& x) { return x[0].builder->check_index(x[0], size); });
  const ValueId zeros = filled(graph, node.type(0), {1, size, 1}, 0);
  return reshape(graph, graph.add(Scatter{}, {zeros, indices, reshape(graph, node.input(0), flat)}), shape);
}

Dims spatial_axes(NodeContext& node) {
  require(node.rank(0) >= 3, "the input {} has no spatial axis", format_shape(node.shape(0)));
  return axis_range(2, node.rank(0));
}

ValueId import_global_average_pool(NodeContext& node) {
  return mean_over(node.graph, node.input(0), spatial_axes(node), node.type(0));
}

ValueId import_global_max_pool(NodeContext& node) {
  return node.graph.add(Reduce{Combiner::Max, spatial_axes(node)}, {node.input(0)});
}

/// The p-norms of the groups of elements that `sum` adds up.
ValueId lp_pool(NodeContext& node, const Operation& sum) {
  const int64_t p = node.integer("p", 2);
  require(p > 0, "p must be positive, not {}", p);
  const ValueId powers = elementwise(
      node.graph, {node.input(0)}, [&](const auto& x) { return binary(Op::Pow, unary(Op::Abs, x[0]), p); },
      compute_type(node.type(0)));
  return elementwise(
      node.graph, {node.graph.add(sum, {powers})},
      [&](const auto& x) { return binary(Op::Pow, x[0], 1 / static_cast<double>(p)); }, node.type(0));
}

ValueId import_lp_pool(NodeContext& node) { return lp_pool(node, Pool{Combiner::Sum, read_pool_window(node).window}); }
ValueId import_global_lp_pool(NodeContext& node) { return lp_pool(node, Reduce{Combiner::Sum, spatial_axes(node)}); }

constexpr std::string_view kSpatial = "One to three spatial axes.";

constexpr Operator kOperators[] = {
    {"AveragePool", import_average_pool, kSpatial},
    {"CausalConvWithState", import_by_function_body},
    {"Col2Im", import_col2im, "Constant shapes of one to three axes."},
    {"Conv", import_conv, kSpatial},
    {"ConvTranspose", import_conv_transpose, kSpatial},
    {"GlobalAveragePool", import_global_average_pool},
    {"GlobalLpPool", import_global_lp_pool},
    {"GlobalMaxPool", import_global_max_pool},
    {"LpPool", import_lp_pool, kSpatial},
    {"MaxPool", import_max_pool, kSpatial},
    {"MaxUnpool", import_max_unpool, "`output_shape` must be the shape that the attributes give."},
};

}  // namespace

Family convolution_operators() { return {"Convolution and pooling", kOperators}; }

}  // namespace smelt::importer
