// What ONNX Runtime's quantiser writes for 8-bit activations. Products are summed in integers, as ONNX's are. Any other
// operator dequantises, computes in f32, and quantises again.

#include <array>

#include "compiler/import/helpers.h"
#include "compiler/import/matrix.h"
#include "compiler/import/operators.h"
#include "compiler/import/quantised.h"

namespace smelt::importer {
namespace {

/// The input `index`, whose scale and zero point are the next two.
ValueId dequantised(NodeContext& node, int index) {
  MapBuilder map(node.graph, node.shape(index));
  Scalar x = cast(map.read(node.input(index)), DType::F32);
  if (node.has_input(index + 2)) x = x - cast(read_scalar(map, node, index + 2), DType::F32);
  return map.add(x * read_scalar(map, node, index + 1), DType::F32);
}

/// By the input `scale` and the zero point after it.
ValueId quantised(NodeContext& node, ValueId x, int scale, DType type) {
  require(!node.has_input(scale + 1) || node.type(scale + 1) == type, "the result's zero point must be {}",
          name_of(type));
  MapBuilder map(node.graph, node.graph[x].shape);
  const Scalar scaled = map.read(x) / read_scalar(map, node, scale);
  return map.add(quantise(scaled, node.has_input(scale + 1) ? read_scalar(map, node, scale + 1) : map.integer(0, type)),
                 type);
}

template <Op Operation>
ValueId import_binary(NodeContext& node) {
  const ValueId result = elementwise(node.graph, {dequantised(node, 0), dequantised(node, 3)},
                                     [](const auto& e) { return binary(Operation, e[0], e[1]); });
  return quantised(node, result, 6, node.type(0));
}

/// ONNX's operator on the dequantised input.
ValueId import_as_float(NodeContext& node, std::string_view op_type) {
  const DType type = node.type(0);
  const bool is_last = node.flag("channels_last");
  require(!is_last || node.rank(0) >= 3, "channels_last needs three axes or more");
  const Dims to_last = is_last ? channels_last_order(node.rank(0)) : identity_order(node.rank(0));
  node.replace_input(0, transposed(node.graph, dequantised(node, 0), inverse_order(to_last)));
  return quantised(node, transposed(node.graph, import_as(node, op_type), to_last), 3, type);
}

ValueId import_softmax(NodeContext& node) {
  const int64_t axis = node.axis("axis", -1, node.rank(0));
  const Dims axes = axis_range(axis, node.integer("opset") < 13 ? node.rank(0) : axis + 1);
  return quantised(node, node.graph.add(Softmax{axes}, {dequantised(node, 0)}), 3, node.type(0));
}

ValueId import_concat(NodeContext& node) {
  require(node.input_count() >= 5 && node.input_count() % 3 == 2, "each of its tensors needs a scale and a zero point");
  std::vector<ValueId> parts;
  for (int index = 2; index < node.input_count(); index += 3) {
    require(is_float(node.type(index + 1)), "each of its scales must be a float");
    parts.push_back(quantised(node, dequantised(node, index), 0, node.type(1)));
  }
  return concatenate(node.graph, parts, node.axis("axis", {}, node.rank(2)));
}

ValueId import_where(NodeContext& node) {
  require(node.type(0) == DType::Bool, "its condition must be bool");
  const ValueId chosen = elementwise(
      node.graph, {node.input(0), dequantised(node, 1), dequantised(node, 4)},
      [](const auto& e) { return select(e[0], e[1], e[2]); }, DType::F32);
  return quantised(node, chosen, 7, node.type(1));
}

ValueId import_qgemm(NodeContext& node) {
  enum Input { kA, kAScale, kAZero, kB, kBScale, kBZero, kBias, kYScale, kYZero };
  Graph& graph = node.graph;
  require(node.rank(kA) == 2 && node.rank(kB) == 2, "A and B must be matrices");
  const bool transposes_b = node.flag("transB");
  const ValueId a = transposed(graph, centred(node, kA, kAZero, 0), node.flag("transA") ? Dims{1, 0} : Dims{0, 1});
  const ValueId b =
      transposed(graph, centred(node, kB, kBZero, transposes_b ? 1 : 0), transposes_b ? Dims{1, 0} : Dims{0, 1});
  const ValueId sums = graph.add(MatMul{}, {a, b});
  MapBuilder map(graph, graph[sums].shape);
  Scalar sum = map.read(sums);
  if (node.has_input(kBias)) sum = sum + cast(map.read(node.input(kBias)), DType::I32);
  const Scalar a_scale = read_scalar(map, node, kAScale) * node.real("alpha", 1);
  const Scalar scale = a_scale * map.read(along_axis(node, kBScale, 0));
  if (!node.has_input(kYScale)) return map.add(cast(sum, DType::F32) * scale, DType::F32);
  const Scalar scaled = cast(sum, DType::F32) * (scale / read_scalar(map, node, kYScale));
  return map.add(quantise(scaled, read_scalar(map, node, kYZero)), node.type(kYZero));
}

/// `a` is centred. B, its scale and its zero point are inputs, and the bias is the last.
ValueId scaled_product(NodeContext& node, ValueId a, ValueId a_scale, const std::array<int, 4>& inputs) {
  const auto [b, b_scale, b_zero, bias] = inputs;
  const ValueId sums = multiply_matrices(node.graph, a, centred(node, b, b_zero, 0));
  MapBuilder map(node.graph, node.graph[sums].shape);
  const Scalar a_factor = map.read(a_scale);
  const Scalar scale = a_factor * map.read(along_axis(node, b_scale, 0));
  const Scalar result = cast(map.read(sums), DType::F32) * scale;
  return map.add(node.has_input(bias) ? result + map.read(node.input(bias)) : result, node.type(b_scale));
}

ValueId import_matmul_to_float(NodeContext& node) {
  return scaled_product(node, centred(node, 0, 4, 0), along_axis(node, 2, 0), {1, 3, 5, 6});
}

/// A is quantised as by DynamicQuantizeLinear: its range, with 0 in it, spans the 256 values of a byte.
ValueId import_dynamic_matmul(NodeContext& node) {
  Graph& graph = node.graph;
  const auto extreme = [&](Combiner combiner) {
    return graph.add(Reduce{combiner, identity_order(node.rank(0))}, {node.input(0)});
  };
  const ValueId least = extreme(Combiner::Min);
  const ValueId scale = elementwise(
      graph, {least, extreme(Combiner::Max)},
      [](const auto& e) {
        const Scalar range = maximum(e[1], 0) - minimum(e[0], 0);
        return select(equal(range, 0), 1, range / 255);
      },
      DType::F32);
  const ValueId a = elementwise(
      graph, {node.input(0), least, scale},
      [](const auto& e) {
        const Scalar zero = cast(unary(Op::Round, -minimum(e[1], 0) / e[2]), DType::U8);
        return cast(quantise(e[0] / e[2], zero), DType::I32) - cast(zero, DType::I32);
      },
      DType::I32);
  return scaled_product(node, a, reshaped(graph, scale, {}), {1, 2, 3, 4});
}

constexpr std::string_view kBinary =
    "A:Q A_scale:T A_zero_point?:Q B:Q B_scale:T B_zero_point?:Q C_scale:T C_zero_point?:Q -> 1";
constexpr std::string_view kWeightsOnly = "On the tensor cores only with constant weights.";

constexpr Operator kOperators[] = {
    {"DequantizeLinear", [](NodeContext& node) { return import_as(node, "DequantizeLinear"); }, "",
     "x:A x_scale:F x_zero_point?:A -> 1 | axis:int"},
    {"DynamicQuantizeMatMul", import_dynamic_matmul, kWeightsOnly, "A:T B:Q b_scale:T b_zero_point?:Q bias?:T -> 1"},
    {"MatMulIntegerToFloat", import_matmul_to_float, kWeightsOnly,
     "A:Q B:Q a_scale:T b_scale:T a_zero_point?:Q b_zero_point?:Q bias?:T -> 1"},
    {"QGemm", import_qgemm, kWeightsOnly,
     "A:Q a_scale:T a_zero_point:Q B:Q b_scale:T b_zero_point:Q C?:I y_scale?:T y_zero_point?:Q -> 1 | alpha:float "
     "transA:int transB:int"},
    {"QLinearAdd", import_binary<Op::Add>, "", kBinary},
    {"QLinearAveragePool", [](NodeContext& node) { return import_as_float(node, "AveragePool"); }, "",
     "X:Q x_scale:T x_zero_point?:Q y_scale:T y_zero_point?:Q -> 1 | auto_pad:string ceil_mode:int channels_last:int "
     "count_include_pad:int kernel_shape:ints pads:ints strides:ints"},
    {"QLinearConcat", import_concat, "", "Y_scale:T Y_zero_point:Q inputs*:A -> 1 | axis:int"},
    {"QLinearGlobalAveragePool", [](NodeContext& node) { return import_as_float(node, "GlobalAveragePool"); }, "",
     "X:Q x_scale:T x_zero_point:Q y_scale:T y_zero_point:Q -> 1 | channels_last:int"},
    {"QLinearLeakyRelu", [](NodeContext& node) { return import_as_float(node, "LeakyRelu"); }, "",
     "X:Q X_scale:T X_zero_point?:Q Y_scale:T Y_zero_point?:Q -> 1 | alpha:float"},
    {"QLinearMul", import_binary<Op::Mul>, "", kBinary},
    {"QLinearSigmoid", [](NodeContext& node) { return import_as_float(node, "Sigmoid"); }, "",
     "X:Q X_scale:T X_zero_point?:Q Y_scale:T Y_zero_point?:Q -> 1"},
    {"QLinearSoftmax", import_softmax, "",
     "X:Q X_scale:T x_zero_point?:Q y_scale:T y_zero_point:Q -> 1 | axis:int opset:int"},
    {"QLinearWhere", import_where, "",
     "condition:A X:Q x_scale:T x_zero_point:Q Y:Q y_scale:T y_zero_point:Q z_scale:T z_zero_point:Q -> 1"},
    {"QuantizeLinear", [](NodeContext& node) { return import_as(node, "QuantizeLinear"); }, "",
     "x:F y_scale:F y_zero_point?:A -> 1 | axis:int"},
};

}  // namespace

Family contrib_quantised_operators() { return {"ONNX Runtime's quantised layers", kOperators, kContribDomain}; }

}  // namespace smelt::importer
