#include "compiler/import/trained.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "compiler/import/model_file.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

/// What a reader makes of a tensor. Of several readers, the one that comes last here counts.
enum class Role : uint8_t { Unknown, Setting, Weight };

/// Each name is between spaces.
bool is_among(const std::string& name, std::string_view names) {
  return names.find(" " + name + " ") != std::string_view::npos;
}

Role role_in(const OnnxNode& node) {
  constexpr std::string_view kTakeWeights =
      " BatchNormalization Conv ConvInteger ConvTranspose DequantizeLinear Gemm GroupNormalization"
      " InstanceNormalization LayerNormalization MatMul MatMulInteger PRelu QLinearConv QLinearMatMul QuantizeLinear"
      " RMSNormalization FusedConv FusedGemm FusedMatMul GemmFastGelu GroupNorm NhwcConv SimplifiedLayerNormalization"
      " SkipGroupNorm SkipLayerNormalization SkipSimplifiedLayerNormalization"
      " DynamicQuantizeMatMul GatherBlockQuantized MatMulIntegerToFloat MatMulNBits QGemm QLinearAdd QLinearAveragePool"
      " QLinearConcat QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearSoftmax QLinearWhere ";
  constexpr std::string_view kTakeSettings =
      " Clip Equal Expand Greater GreaterOrEqual Less LessOrEqual Max Min Pad Pow Where ";
  if (is_among(node.op_type, kTakeWeights)) return Role::Weight;
  return is_among(node.op_type, kTakeSettings) ? Role::Setting : Role::Unknown;
}

/// Exporters put an Identity in place of a weight that equals an earlier one, so the roles pass through those.
std::unordered_map<std::string_view, Role> find_roles(const OnnxGraph& body) {
  std::unordered_map<std::string_view, Role> roles;
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    const bool is_alias = node->op_type == "Identity" && !node->outputs.empty();
    const Role role = is_alias ? roles[node->outputs[0]] : role_in(*node);
    for (const std::string& input : node->inputs) roles[input] = std::max(roles[input], role);
  }
  return roles;
}

bool is_one_number(const OnnxTensor& tensor) { return tensor.problem.empty() && element_count(tensor.type.shape) == 1; }

}  // namespace

std::map<std::string, Trained> find_trained(const OnnxGraph& body, const std::set<std::string>& trainable) {
  std::map<std::string, Trained> trained;
  if (body.initializers.empty()) return trained;
  auto roles = find_roles(body);
  for (const OnnxTensor& tensor : body.initializers) {
    if (!tensor.problem.empty()) continue;
    const Role role = roles[tensor.name];
    const bool is_certain = role == Role::Weight || trainable.contains(tensor.name);
    const bool is_likely = !is_one_number(tensor) || (!tensor.type.shape.empty() && role != Role::Setting);
    if (is_certain || (is_float(tensor.type.type) && is_likely)) trained[tensor.name] = {tensor.name, is_certain};
  }
  return trained;
}

std::map<std::string, std::string> find_literals(const OnnxGraph& body, const std::set<std::string>& trainable) {
  const std::map<std::string, Trained> trained = find_trained(body, trainable);
  std::map<std::string, std::string> literals;
  for (const OnnxTensor& tensor : body.initializers) {
    if (!is_one_number(tensor) || !is_float(tensor.type.type)) continue;
    if (const auto found = trained.find(tensor.name); found != trained.end() && found->second.is_certain) continue;
    const double value = read_tensor(tensor).real(0);
    literals[tensor.name] =
        tensor.type.type == DType::F64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
  }
  return literals;
}

std::vector<std::string> check_trainable(const OnnxGraph& body, const std::set<std::string>& trainable) {
  std::vector<std::string> problems;
  for (const std::string& name : trainable) {
    if (std::ranges::count(body.initializers, name, &OnnxTensor::name) > 0) continue;
    problems.push_back(fmt::format("--trainable names {}, but the model has no such initialiser", quote(name)));
  }
  return problems;
}

}  // namespace smelt::importer
