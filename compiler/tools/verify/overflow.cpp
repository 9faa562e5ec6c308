#include "compiler/tools/verify/overflow.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/ir/node_kinds.h"
#include "compiler/ir/reference/evaluate.h"

namespace smelt {
namespace {

bool is_beyond_fp16(const Tensor& tensor) {
  constexpr double kLargest = 65504;
  constexpr double kSmallestNormal = 0x1p-14;
  if (tensor.type() != DType::F32) return false;
  double largest = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const float element = tensor.data<float>()[i];
    if (std::isfinite(element)) largest = std::max<double>(largest, std::abs(element));
  }
  return largest > kLargest || (largest > 0 && largest < kSmallestNormal);
}

}  // namespace

std::vector<std::string> nodes_beyond_fp16(const Graph& graph, const std::vector<Tensor>& inputs) {
  std::vector<bool> beyond;
  for (const Value& value : graph.values) beyond.push_back(value.constant && is_beyond_fp16(*value.constant));
  const auto note = [&](ValueId id, const Tensor& tensor) { beyond[id] = is_beyond_fp16(tensor); };
  for (size_t i = 0; i < inputs.size(); ++i) note(graph.inputs[i].value, inputs[i]);
  reference::evaluate(graph, inputs, note);

  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const Node& node : graph.nodes) {
    bool needs_fp32 = std::ranges::any_of(node.outputs, [&](ValueId id) { return beyond[id]; });
    // A product would narrow its two factors, whatever type they are stored in.
    if (is_contraction(node)) needs_fp32 = needs_fp32 || beyond[node.inputs[0]] || beyond[node.inputs[1]];
    for (const Origin& origin : node.origins) {
      if (needs_fp32 && seen.insert(origin.name).second) names.push_back(origin.name);
    }
  }
  return names;
}

}  // namespace smelt
