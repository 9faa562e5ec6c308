#include <algorithm>

#include "compiler/import/helpers.h"
#include "compiler/import/matrix.h"
#include "compiler/import/operators.h"
#include "compiler/import/quantised.h"
#include "compiler/import/window.h"

namespace smelt::importer {
namespace {

/// Where QuantizeLinear and DequantizeLinear find the scale and the zero point of the element in hand.
class Granularity {
 public:
  explicit Granularity(NodeContext& node) : node_(node), block_(node.integer("block_size", 0)) {
    const Shape scale = node.shape(1);
    require(!node.has_input(2) || node.shape(2) == scale ||
                (element_count(scale) == 1 && element_count(node.shape(2)) == 1),
            "the zero point must have the shape of the scale");
    require(block_ >= 0, "block_size must not be negative");
    node.ignore({"axis"});
    if (element_count(scale) == 1 && block_ == 0) return;
    axis_ = node.axis("axis", 1, node.rank(0));
    Shape expected = node.shape(0);
    if (block_ > 0) expected[*axis_] = ceil_div(expected[*axis_], block_);
    node.require_shape(1, block_ > 0 ? expected : Shape{expected[*axis_]}, "the scale");
  }

  Scalar read(MapBuilder& map, int input) const {
    if (element_count(node_.shape(input)) == 1) return read_scalar(map, node_, input);
    if (block_ == 0) return map.read(node_.input(input), {map.coord(*axis_)});
    Index index = map.coords();
    index[*axis_] = map.quotient(index[*axis_], block_);
    return map.read(node_.input(input), index);
  }

 private:
  const NodeContext& node_;
  int64_t block_;
  std::optional<int64_t> axis_;
};

/// That of an 8-bit float is there to give the type, and is 0.
bool has_zero_point(NodeContext& node) {
  if (!node.has_input(2) || !is_fp8(node.type(2)) || !node.is_known(node.input(2))) return node.has_input(2);
  return node.fold(node.input(2), "zero point").byte_view().find_first_not_of('\0') != std::string_view::npos;
}

ValueId import_quantize(NodeContext& node) {
  node.ignore({"saturate"});  // It concerns the 8-bit floats only.
  const auto [type, has_four_bits] = result_type(node, "output_dtype", 2);
  require((is_integer(type) || is_fp8(type)) &&
              (!node.has_input(2) || (node.type(2) == type && node.operand(2).has_four_bits == has_four_bits)),
          "output_dtype must be the zero point's type, an integer or an 8-bit float");
  const DType precision = node.element_type("precision", is_float(node.type(1)) ? node.type(1) : DType::F64);
  require(is_float(precision), "precision must be a float type");
  const Granularity granularity(node);
  MapBuilder map(node.graph, node.shape(0));
  const Scalar x = cast(map.read(node.input(0)), compute_type(precision));
  const Scalar scaled = cast(x / cast(granularity.read(map, 1), x.type()), precision);
  if (is_fp8(type))
    return map.add(
        to_fp8(node, has_zero_point(node) ? scaled + cast(granularity.read(map, 2), scaled.type()) : scaled, type),
        type);
  Scalar code = quantise(scaled, node.has_input(2) ? granularity.read(map, 2) : map.integer(0, type));
  if (has_four_bits) code = type == DType::I8 ? clamp(code, -8, 7) : minimum(code, 15);
  return as_result(node, map.add(code, type), has_four_bits);
}

ValueId import_dequantize(NodeContext& node) {
  const DType type = node.element_type("output_dtype", node.type(1));
  require(is_float(type), "output_dtype must be a float type");
  const Granularity granularity(node);
  MapBuilder map(node.graph, node.shape(0));
  Scalar x = cast(map.read(node.input(0)), compute_type(type));
  if (has_zero_point(node)) x = x - cast(granularity.read(map, 2), x.type());
  return map.add(x * cast(granularity.read(map, 1), x.type()), type);
}

/// The inputs of a QLinear operator: operand, scale and zero point, twice, and the result's scale and zero point.
enum QLinearInput { kA, kAScale, kAZero, kB, kBScale, kBZero, kYScale, kYZero, kBias };

ValueId requantise(NodeContext& node, ValueId sums, int64_t a_trailing, int64_t b_trailing) {
  MapBuilder map(node.graph, node.graph[sums].shape);
  const Scalar a_scale = map.read(along_axis(node, kAScale, a_trailing));
  const Scalar both_scales = a_scale * map.read(along_axis(node, kBScale, b_trailing));
  const Scalar factor = both_scales / map.read(along_axis(node, kYScale, a_trailing));
  const Scalar scaled = cast(map.read(sums), factor.type()) * factor;
  return map.add(quantise(scaled, map.read(along_axis(node, kYZero, a_trailing))), node.type(kYZero));
}

std::vector<ValueId> conv_operands(NodeContext& node, int x, int x_zero, int w, int w_zero) {
  require(!node.has_input(x_zero) || element_count(node.shape(x_zero)) == 1, "the input has one zero point");
  return {centred(node, x, x_zero, 0), centred(node, w, w_zero, node.rank(w) - 1)};
}

ValueId import_conv_integer(NodeContext& node) {
  const Conv conv = read_conv(node, node.shape(0), node.shape(1));
  return node.graph.add(conv, conv_operands(node, 0, 2, 1, 3));
}

ValueId import_qlinear_conv(NodeContext& node) {
  const Conv conv = read_conv(node, node.shape(kA), node.shape(kB));
  std::vector<ValueId> operands = conv_operands(node, kA, kAZero, kB, kBZero);
  if (node.has_input(kBias)) operands.push_back(node.input(kBias));
  const int64_t spatial = node.rank(kA) - 2;
  return requantise(node, node.graph.add(conv, operands), spatial, spatial);
}

ValueId integer_product(NodeContext& node, int a, int a_zero, int b, int b_zero) {
  const ValueId rows = centred(node, a, a_zero, 1);
  return multiply_matrices(node.graph, rows, centred(node, b, b_zero, 0));
}

ValueId import_matmul_integer(NodeContext& node) { return integer_product(node, 0, 2, 1, 3); }

ValueId import_qlinear_matmul(NodeContext& node) {
  return requantise(node, integer_product(node, kA, kAZero, kB, kBZero), 1, 0);
}

constexpr std::string_view kCodeTypes = "No 2-bit integers. Of narrow floats, only E4M3FN and E5M2.";
constexpr std::string_view kWeightsOnly = "On the tensor cores only with constant weights.";

constexpr Operator kOperators[] = {
    {"ConvInteger", import_conv_integer, kWeightsOnly}, {"DequantizeLinear", import_dequantize, kCodeTypes},
    {"DynamicQuantizeLinear", import_by_function_body}, {"MatMulInteger", import_matmul_integer, kWeightsOnly},
    {"QLinearConv", import_qlinear_conv, kWeightsOnly}, {"QLinearMatMul", import_qlinear_matmul, kWeightsOnly},
    {"QuantizeLinear", import_quantize, kCodeTypes},
};

}  // namespace

Family quantisation_operators() { return {"Quantisation", kOperators}; }

}  // namespace smelt::importer
