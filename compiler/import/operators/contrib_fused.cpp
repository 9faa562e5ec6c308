// What ONNX Runtime's optimisers fuse out of products, convolutions, biases and activations. Each is taken apart again,
// since the cover decides what shares a kernel.

#include <algorithm>

#include "compiler/import/activations.h"
#include "compiler/import/helpers.h"
#include "compiler/import/matrix.h"
#include "compiler/import/operators.h"
#include "compiler/import/window.h"

namespace smelt::importer {
namespace {

using Elements = std::vector<Scalar>;

/// `x` plus the input `index`, where the node has that.
ValueId plus_input(NodeContext& node, ValueId x, int index) {
  if (!node.has_input(index)) return x;
  MapBuilder map(node.graph, node.graph[x].shape);
  const Scalar element = map.read(x);
  return map.add(element + map.read(node.input(index)), node.graph[x].type);
}

ValueId gelu_of(Graph& graph, ValueId x, bool exact) {
  return elementwise(graph, {x}, [&](const Elements& e) { return gelu(e[0], exact); });
}

/// The activation that the node names, if it does. ONNX Runtime lists its parameters, or copies each attribute.
ValueId activated(NodeContext& node, ValueId x) {
  if (!node.has("activation")) return x;
  const Activation& activation = find_activation(node.text("activation"));
  const std::vector<double> listed = node.reals("activation_params");
  const size_t count = activation.beta ? 2 : activation.alpha ? 1 : 0;
  require(listed.empty() || listed.size() == count, "{} takes {} activation_params, not {}", activation.name, count,
          listed.size());
  const double alpha = !listed.empty() ? listed[0] : node.real("activation_alpha", activation.alpha.value_or(0));
  const char* second = activation.name == "Selu" ? "activation_gamma" : "activation_beta";
  const double beta = listed.size() > 1 ? listed[1] : node.real(second, activation.beta.value_or(0));
  return elementwise(node.graph, {x}, [&](const Elements& e) { return activation.function(e[0], alpha, beta); });
}

template <bool Exact>
ValueId import_gelu(NodeContext& node) {
  return gelu_of(node.graph, plus_input(node, node.input(0), 1), Exact);
}

ValueId import_quick_gelu(NodeContext& node) {
  return elementwise(node.graph, {node.input(0)},
                     [&](const Elements& e) { return swish(e[0], node.real("alpha", 1.702)); });
}

ValueId import_bias_add(NodeContext& node) { return plus_input(node, plus_input(node, node.input(0), 1), 2); }

ValueId import_bias_split_gelu(NodeContext& node) {
  require(node.rank(0) > 0, "a scalar has no halves");
  const int64_t half = node.shape(0).back() / 2;
  const std::vector<ValueId> halves =
      split_axis(node.graph, plus_input(node, node.input(0), 1), node.rank(0) - 1, {half, half});
  return elementwise(node.graph, halves, [](const Elements& e) { return e[0] * gelu(e[1], true); });
}

/// Each row of the bias serves consecutive rows of the data, or else its rows repeat.
ValueId import_bias_softmax(NodeContext& node) {
  Graph& graph = node.graph;
  const Shape shape = node.shape(0);
  const int64_t axis = node.axis("axis", 1, node.rank(0));
  const int64_t rows = element_count(part(shape, 0, axis));
  const int64_t width = element_count(tail(shape, axis));
  const int64_t bias_rows = element_count(node.shape(1)) / std::max<int64_t>(width, 1);
  require(bias_rows > 0 && rows >= bias_rows && rows % bias_rows == 0, "the bias {} does not fit the data {}",
          format_shape(node.shape(1)), format_shape(shape));
  const ValueId bias = reshape(graph, node.input(1), joined({{bias_rows}, tail(shape, axis)}));
  MapBuilder map(graph, shape);
  const Index at = map.coords();
  const Scalar row = map.flatten(part(at, 0, axis), row_major_strides(part(shape, 0, axis)));
  Index index = tail(at, axis);
  index.insert(index.begin(),
               node.flag("is_inner_broadcast") ? map.quotient(row, rows / bias_rows) : map.remainder(row, bias_rows));
  const Scalar element = map.read(node.input(0));
  const ValueId sum = map.add(element + map.read(bias, index), compute_type(node.type(0)));
  return graph.add(Softmax{axis_range(axis, node.rank(0))}, {sum}, node.type(0));
}

ValueId import_fused_conv(NodeContext& node) { return activated(node, plus_input(node, import_as(node, "Conv"), 3)); }

/// The weights have their channels last too.
ValueId import_nhwc_conv(NodeContext& node) {
  Graph& graph = node.graph;
  require(node.rank(0) >= 3 && node.rank(1) == node.rank(0), "the weights {} do not fit the input {}",
          format_shape(node.shape(1)), format_shape(node.shape(0)));
  const Dims to_last = channels_last_order(node.rank(0));
  std::vector<ValueId> operands{transpose(graph, node.input(0), inverse_order(to_last)),
                                transpose(graph, node.input(1), inverse_order(to_last))};
  if (node.has_input(2)) operands.push_back(node.input(2));
  const Conv conv = read_conv(node, graph[operands[0]].shape, graph[operands[1]].shape);
  return transpose(graph, graph.add(conv, operands), to_last);
}

ValueId import_fused_gemm(NodeContext& node) { return activated(node, import_as(node, "Gemm")); }

/// With `batch_attribute`, the first axis is the matrix's rows, and goes after the batch axes before any transposition.
ValueId fused_operand(NodeContext& node, int index, std::string_view attribute, std::string_view batch_attribute) {
  const bool swaps = node.flag(attribute);
  const bool moves = node.flag(batch_attribute);
  Dims order = identity_order(node.rank(index));
  if (moves) {
    require(order.size() >= 3, "{} needs three axes or more, not {}", batch_attribute, format_shape(node.shape(index)));
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (swaps && order.size() >= 2) std::swap(order.back(), order[order.size() - 2]);
  return transposed(node.graph, node.input(index), order);
}

ValueId import_fused_matmul(NodeContext& node) {
  const ValueId a = fused_operand(node, 0, "transA", "transBatchA");
  const ValueId b = fused_operand(node, 1, "transB", "transBatchB");
  const double alpha = node.real("alpha", 1);
  if (alpha == 1) return multiply_matrices(node.graph, a, b);
  const ValueId product = multiply_matrices(node.graph, a, b, compute_type(node.type(0)));
  return elementwise(node.graph, {product}, [&](const Elements& e) { return e[0] * alpha; }, node.type(0));
}

ValueId import_gemm_fast_gelu(NodeContext& node) {
  return gelu_of(node.graph, plus_input(node, multiply_matrices(node.graph, node.input(0), node.input(1)), 2), false);
}

constexpr Operator kOperators[] = {
    {"BiasAdd", import_bias_add, "", "X:T bias:T skip:T -> 1"},
    {"BiasGelu", import_gelu<true>, "", "A:T B:T -> 1"},
    {"BiasSoftmax", import_bias_softmax, "", "data:T bias:T -> 1 | axis:int is_inner_broadcast:int"},
    {"BiasSplitGelu", import_bias_split_gelu, "", "X:T bias:T -> 1"},
    {"FastGelu", import_gelu<false>, "", "X:T bias?:T -> 1"},
    {"FusedConv", import_fused_conv, "One to three spatial axes.",
     "X:T W:T B?:T Z?:T -> 1 | activation:string activation_params:floats auto_pad:string dilations:ints group:int "
     "kernel_shape:ints pads:ints strides:ints"},
    {"FusedGemm", import_fused_gemm, "",
     "A:T B:T C?:T -> 1 | activation:string activation_alpha:float activation_beta:float activation_gamma:float "
     "alpha:float beta:float transA:int transB:int"},
    {"FusedMatMul", import_fused_matmul, "",
     "A:T B:T -> 1 | alpha:float transA:int transB:int transBatchA:int transBatchB:int"},
    {"Gelu", import_gelu<true>, "", "X:T -> 1"},
    {"GemmFastGelu", import_gemm_fast_gelu, "", "X:T W:T bias?:T -> 1"},
    {"GridSample", [](NodeContext& node) { return import_as(node, "GridSample"); }, "",
     "X:F Grid:F -> 1 | align_corners:int mode:string padding_mode:string"},
    {"NhwcConv", import_nhwc_conv, "One to three spatial axes.",
     "X:T W:T B?:T -> 1 | auto_pad:string dilations:ints group:int kernel_shape:ints pads:ints strides:ints"},
    {"QuickGelu", import_quick_gelu, "", "X:T -> 1 | alpha:float"},
    {"TransposeMatMul", import_fused_matmul, "", "A:T B:T -> 1 | alpha:float transA:int transB:int"},
    {"Trilu", [](NodeContext& node) { return import_as(node, "Trilu"); }, "", "X:A k?:I -> 1 | upper:int"},
};

}  // namespace

Family contrib_fused_operators() { return {"ONNX Runtime's fused layers", kOperators, kContribDomain}; }

}  // namespace smelt::importer
