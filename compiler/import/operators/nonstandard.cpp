// Operators that files have in the default domain, though their opset does not: those that were experimental before
// ONNX 1.5 retired them, and those that ONNX Runtime defines there.

#include "compiler/import/activations.h"
#include "compiler/import/helpers.h"
#include "compiler/import/normalisation.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

using Elements = std::vector<Scalar>;

ValueId activate_as(NodeContext& node, std::string_view name) {
  const Activation& activation = find_activation(name);
  const double alpha = node.real("alpha", *activation.alpha);
  const double beta = node.real("beta", *activation.beta);
  return elementwise(node.graph, {node.input(0)},
                     [&](const Elements& e) { return activation.function(e[0], alpha, beta); });
}

void require_images(NodeContext& node) {
  require(node.rank(0) == 4, "the input must be [N, C, H, W], not {}", format_shape(node.shape(0)));
}

ValueId import_constant_fill(NodeContext& node) {
  const bool is_shape = node.flag("input_as_shape");
  const Shape start = !node.has_input(0) ? node.integers("shape")
                      : is_shape         ? node.shape_input(0, "shape")
                                         : node.shape(0);
  const Shape shape = joined({start, node.integers("extra_shape")});
  element_count(shape);  // Refuses a negative or overflowing shape.
  return filled(node.graph, node.element_type("dtype", DType::F32), shape, node.real("value", 0));
}

ValueId import_crop(NodeContext& node) {
  require_images(node);
  const Shape shape = node.shape(0);
  const Dims border = node.integers("border");
  require(border.size() == 4, "border must be the left, top, right and bottom ones, not {}", format_dims(border));
  for (size_t side = 0; side < 4; ++side) {
    require(border[side] >= 0 && border[side] <= shape[3 - side % 2], "the border {} does not fit the input {}",
            format_dims(border), format_shape(shape));
  }
  const Dims room{shape[2] - border[1], shape[3] - border[0]};
  const Dims size = node.integers("scale", {room[0] - border[3], room[1] - border[2]});
  require(size.size() == 2 && size[0] >= 0 && size[1] >= 0 && size[0] <= room[0] && size[1] <= room[1],
          "a crop of {} within the border {} does not fit the input {}", format_shape(size), format_dims(border),
          format_shape(shape));
  return crop(node.graph, node.input(0), {shape[0], shape[1], size[0], size[1]}, {0, 0, border[1], border[0]});
}

ValueId import_image_scaler(NodeContext& node) {
  require_images(node);
  const int64_t channels = node.shape(0)[1];
  std::vector<double> bias = node.reals("bias");
  if (bias.empty()) bias.resize(channels);
  require(std::ssize(bias) == channels, "bias has {} numbers for {} channels", bias.size(), channels);
  const ValueId shifts = real_constant(node.graph, compute_type(node.type(0)), {channels, 1, 1}, bias);
  return elementwise(node.graph, {node.input(0), shifts},
                     [&](const Elements& e) { return e[0] * node.real("scale", 1) + e[1]; });
}

ValueId import_mean_variance_normalization(NodeContext& node) {
  require_images(node);
  const Norm norm{node.flag("across_channels") ? identity_order(4) : Dims{0, 2, 3}};
  const bool divides = node.flag("normalize_variance", true);
  const NormStatistics statistics = norm_statistics(node.graph, node.input(0), norm);
  return elementwise(node.graph, {node.input(0), statistics.mean, statistics.inverse_deviation},
                     [&](const Elements& e) { return divides ? (e[0] - e[1]) * e[2] : e[0] - e[1]; });
}

ValueId import_scale(NodeContext& node) {
  return elementwise(node.graph, {node.input(0)}, [&](const Elements& e) { return e[0] * node.real("scale", 1); });
}

constexpr std::string_view kTwoParameters = "X:T -> 1 | alpha:float beta:float";

constexpr Operator kOperators[] = {
    {"Affine", [](NodeContext& node) { return activate_as(node, "Affine"); }, "", kTwoParameters},
    {"ConstantFill", import_constant_fill, "Constant shape.",
     "input?:A -> 1 | dtype:int extra_shape:ints input_as_shape:int shape:ints value:float"},
    {"Crop", import_crop, "", "input:T -> 1 | border:ints scale:ints"},
    {"DynamicSlice", [](NodeContext& node) { return import_as(node, "Slice"); }, "Constant starts, ends and axes.",
     "data:A starts:I ends:I axes?:I -> 1"},
    {"ImageScaler", import_image_scaler, "", "input:T -> 1 | bias:floats scale:float"},
    {"LayerNormalization", [](NodeContext& node) { return import_as(node, "LayerNormalization"); }, "Before opset 17.",
     "X:F Scale:T B?:T -> 3 | axis:int epsilon:float stash_type:int"},
    {"MeanVarianceNormalization", import_mean_variance_normalization, "Before opset 9.",
     "input:T -> 1 | across_channels:int normalize_variance:int"},
    {"MemcpyFromHost", [](NodeContext& node) { return node.input(0); }, "", "X:A -> 1"},
    {"MemcpyToHost", [](NodeContext& node) { return node.input(0); }, "", "X:A -> 1"},
    {"ParametricSoftplus", [](NodeContext& node) { return activate_as(node, "ParametricSoftplus"); }, "",
     kTwoParameters},
    {"Scale", import_scale, "", "input:T -> 1 | scale:float"},
    {"ScaledTanh", [](NodeContext& node) { return activate_as(node, "ScaledTanh"); }, "", kTwoParameters},
    {"SimplifiedLayerNormalization", [](NodeContext& node) { return import_as(node, "RMSNormalization"); }, "",
     "X:F scale:T -> 2 | axis:int epsilon:float stash_type:int"},
    {"ThresholdedRelu", [](NodeContext& node) { return import_as(node, "ThresholdedRelu"); }, "Before opset 10.",
     "X:T -> 1 | alpha:float"},
};

}  // namespace

Family nonstandard_operators() { return {"Retired, or added by ONNX Runtime to the default domain", kOperators}; }

}  // namespace smelt::importer
