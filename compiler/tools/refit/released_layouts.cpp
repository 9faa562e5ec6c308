#include "compiler/tools/refit/released_layouts.h"

#include <algorithm>
#include <set>

namespace smelt {
namespace {

/// The axes of a Conv's or MatMul's weights from the outermost on. Nothing where they lie as the task has them.
std::optional<Dims> order_for_product(const Task& task, const Node& node, const Candidate& candidate) {
  const std::string& engine = candidate.engine;
  const Conv* conv = node.as<Conv>();
  Dims order = identity_order(task.graph[node.inputs[1]].rank());
  if (engine == "excite") return order;
  if (engine == "brick") return Dims{2, 3, 4, 0, 1};
  if (engine == "patch") return conv != nullptr && conv->groups > 1 ? Dims{1, 2, 3, 0} : Dims{0, 2, 3, 1};
  if (engine == "gemm" || engine == "tma") {
    if (conv == nullptr) {
      std::swap(order.back(), order.end()[-2]);
    } else {
      if (conv->transposed) std::swap(order[0], order[1]);
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    }
    return order;
  }
  if (candidate.knobs.contains("along")) return std::nullopt;
  if (conv != nullptr) {
    if (!conv->transposed) std::swap(order[0], order[1]);
    std::rotate(order.begin(), order.begin() + 2, order.end());
  }
  return order;
}

}  // namespace

std::optional<Dims> strides_in_first_release(const Task& task, const Candidate& candidate, size_t operand) {
  static const std::set<std::string> kEngines{"plain", "fold",  "gemm",      "tma",       "patch", "brick", "excite",
                                              "rows",  "flash", "attention", "recurrent", "scan",  "topk",  "scatter"};
  const Value& weight = task.operand_value(operand);
  if (candidate.backend == BackendId::Cudnn) return weight.layout->strides;
  if (!kEngines.contains(candidate.engine)) return std::nullopt;
  std::optional<Dims> order;
  for (const Node& node : task.graph.nodes) {
    if (node.inputs.size() < 2 || node.inputs[1] != task.operand_id(operand)) continue;
    if (node.is<Conv>() || node.is<MatMul>()) order = order_for_product(task, node, candidate);
    const auto split = candidate.knobs.find("split");
    if (node.is<Recurrent>() && (split == candidate.knobs.end() || split->second == 1)) order = Dims{0, 2, 1};
  }
  return order ? dense_strides(weight.shape, *order) : weight.layout->strides;
}

}  // namespace smelt
