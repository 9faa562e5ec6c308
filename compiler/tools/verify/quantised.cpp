#include "compiler/tools/verify/quantised.h"

#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/tools/verify/compare.h"

namespace smelt {
namespace {

/// The Round of each `cast(round(x) + zero_point)` to a narrow integer, and each Cast to an 8-bit float.
std::vector<int> quantisers_in(const Expr& expr) {
  std::vector<int> found;
  for (const Instr& instr : expr.code) {
    if (instr.op == Op::Cast && is_fp8(instr.type)) found.push_back(static_cast<int>(&instr - expr.code.data()));
    if (instr.op != Op::Cast || !is_integer(instr.type) || bits_of(instr.type) > 16) continue;
    const Instr& source = expr[instr.args[0]];
    for (const int id : source.op == Op::Add ? source.args : instr.args) {
      if (expr[id].op == Op::Round) found.push_back(id);
    }
  }
  return found;
}

Expr with_scaled_arguments(const Expr& expr, const std::vector<int>& chosen, double factor) {
  Expr result;
  std::vector<int> renumbered;
  const auto add = [&](Instr instr) {
    result.code.push_back(std::move(instr));
    return static_cast<int>(result.code.size()) - 1;
  };
  for (Instr instr : expr.code) {
    for (int& arg : instr.args) arg = renumbered[arg];
    if (std::ranges::count(chosen, std::ssize(renumbered)) > 0) {
      const DType type = result[instr.args[0]].type;
      const int constant = add({.op = Op::Constant, .type = type, .real = factor});
      instr.args[0] = add({.op = Op::Mul, .type = type, .args = {instr.args[0], constant}});
    }
    renumbered.push_back(add(std::move(instr)));
  }
  return result;
}

/// Nothing where no quantiser depends on an input. They are scaled up and down in turn, so that no gain builds up.
std::optional<Graph> nudged(Graph graph, double factor) {
  const std::vector<bool> varies = depends_on_inputs(graph);
  bool has_any = false;
  for (Node& node : graph.nodes) {
    if (!varies[node.output()]) continue;
    Map* map = node.as<Map>();
    const std::vector<int> quantisers = map != nullptr ? quantisers_in(map->expr) : std::vector<int>();
    if (quantisers.empty()) continue;
    map->expr = with_scaled_arguments(map->expr, quantisers, factor);
    factor = 1 / factor;
    has_any = true;
  }
  return has_any ? std::optional(std::move(graph)) : std::nullopt;
}

}  // namespace

double requantisation_noise(const Graph& graph, const std::vector<Tensor>& inputs, double share) {
  double noise = 0;
  std::vector<Tensor> exact;
  for (const double factor : {1 + share, 1 - share}) {
    const std::optional<Graph> other = nudged(graph, factor);
    if (!other) break;
    if (exact.empty()) exact = reference::evaluate(graph, inputs);
    const std::vector<Tensor> outputs = reference::evaluate(*other, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) noise = std::max(noise, compare(outputs[i], exact[i], {}).error);
  }
  return noise;
}

}  // namespace smelt
