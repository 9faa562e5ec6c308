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

ValueId import_quantize(NodeContext& node) {
  node.ignore({"saturate"});  // It concerns the 8-bit floats only.
  const DType type = node.element_type("output_dtype", node.has_input(2) ? node.type(2) : DType::U8);
  require(is_integer(type) && (!node.has_input(2) || node.type(2) == type),
          "output_dtype must be the zero point's integer type");
  const DType precision = node.element_type("precision", is_float(node.type(1)) ? node.type(1) : DType::F64);
  require(is_float(precision), "precision must be a float type");
  const Granularity granularity(node);
  MapBuilder map(node.graph, node.shape(0));
  const Scalar x = cast(map.read(node.input(0)), compute_type(precision));
  const Scalar scaled = cast(x / cast(granularity.read(map, 1), x.type()), precision);
  return map.add(quantise(scaled, node.has_input(2) ? granularity.read(map, 2) : map.integer(0, type)), type);
}

ValueId import_dequantize(NodeContext& node) {
  const DType type = node.element_type("output_dtype", node.type(1));
  require(is_float(type), "output_dtype must be a float type");
  const Granularity granularity(node);
  MapBuilder map(node.graph, node.shape(0));
  Scalar x = cast(map.read(node.input(0)), compute_type(type));
  if (node.has_input(2)) x = x - cast(granularity.read(map, 2), x.type());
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

constexpr std::string_view kIntegersOnly = "No 2- or 4-bit integers, and no 4- or 8-bit floats.";
constexpr std::string_view kFourBitWeights =
    "4-bit integers only as initialisers. No 2-bit integers, and no 4- or 8-bit floats.";
constexpr std::string_view kPlainKernel = "Computed in i32, without tensor cores.";

constexpr Operator kOperators[] = {
    {"ConvInteger", import_conv_integer, kPlainKernel}, {"DequantizeLinear", import_dequantize, kFourBitWeights},
    {"DynamicQuantizeLinear", import_by_function_body}, {"MatMulInteger", import_matmul_integer, kPlainKernel},
    {"QLinearConv", import_qlinear_conv, kPlainKernel}, {"QLinearMatMul", import_qlinear_matmul, kPlainKernel},
    {"QuantizeLinear", import_quantize, kIntegersOnly},
};

}  // namespace

Family quantisation_operators() { return {"Quantisation", kOperators}; }

}  // namespace smelt::importer
