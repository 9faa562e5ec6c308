#include "compiler/backends/native/fast_math.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/ir/quantiser.h"
#include "compiler/support/text.h"

namespace smelt::native {
namespace {

bool has_fast_form(const Instr& instr) {
  return instr.type == DType::F32 && (instr.op == Op::Div || instr.op == Op::Exp || instr.op == Op::Sigmoid ||
                                      instr.op == Op::Tanh || instr.op == Op::Erf);
}

/// Where a step that multiplies bytes ends in a quantiser, the instruction that this reads.
std::optional<int> quantised_result(const Task& task, const Node& map) {
  if (!multiplies_bytes(task.graph, task.anchor()) || &map != task.epilogue()) return std::nullopt;
  const Expr& expr = map.as<Map>()->expr;
  if (expr.result().op == Op::Cast && is_fp8(expr.result().type)) return expr.result().args[0];
  const auto quantiser = quantiser_of(expr.result(), [&](int id) -> const Instr& { return expr[id]; });
  return quantiser ? std::optional(quantiser->real) : std::nullopt;
}

/// Whether an instruction can take the approximate value `arg`.
bool tolerates(const Expr& expr, const Instr& instr, const Instr& arg) {
  if (arg.op == Op::Erf) {
    return instr.op == Op::Add && expr[instr.args[1]].op == Op::Constant && expr[instr.args[1]].real == 1;
  }
  switch (instr.op) {
    case Op::RoundF16:
    case Op::RoundBF16:
    case Op::Select:
    case Op::Neg:
    case Op::Abs:
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Min:
    case Op::Max: return true;
    case Op::Log1p: return arg.op == Op::Exp;
    default: return has_fast_form(instr);
  }
}

}  // namespace

bool hides_fast_math(const Task& task) {
  const Graph& graph = task.graph;
  std::vector<bool> approximate(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (!node.is<Map>()) {
      approximate[node.output()] =
          std::ranges::any_of(node.inputs, [&](ValueId id) -> bool { return approximate[id]; });
      continue;
    }
    const Expr& expr = node.as<Map>()->expr;
    const std::optional<int> quantised = quantised_result(task, node);
    std::vector<bool> inexact;
    for (const Instr& instr : expr.code) {
      bool result = has_fast_form(instr) || (instr.op == Op::Load && approximate[node.inputs[instr.integer]]);
      for (const int arg : instr.args) {
        if (inexact[arg] && !tolerates(expr, instr, expr[arg])) return false;
        result = result || inexact[arg];
      }
      inexact.push_back(result);
      if (std::ssize(inexact) - 1 == quantised) return result && instr.op != Op::Erf && instr.op != Op::Div;
    }
    if (expr.result().op == Op::Erf) return false;
    approximate[node.output()] = inexact.back();
  }
  return std::ranges::all_of(graph.outputs, [&](const Port& port) { return is_half(graph[port.value].type); });
}

std::optional<std::string> spell_fast(const ExprBuilder& builder, const Instr& instr,
                                      const std::vector<std::string>& args) {
  if (!has_fast_form(instr)) return std::nullopt;
  const Instr& last = builder.instr(instr.args.back());
  if (instr.op == Op::Div && last.op == Op::Constant && std::isnormal(static_cast<float>(1 / last.real))) {
    return fmt::format("{} * {}", args[0], literal(1 / last.real, instr.type));
  }
  return fmt::format("fast::{}({})", name_of(instr.op), join(args, ", "));
}

}  // namespace smelt::native
