#include "compiler/passes/magnitudes.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <span>

#include "compiler/ir/node_kinds.h"
#include "compiler/ir/scalar.h"
#include "compiler/support/large_memory.h"

namespace smelt {
namespace {

/// An estimate. Where it is being recorded and depends on the model's tensors, it also has a formula.
struct Peak {
  double value = 1;
  std::optional<Scalar> formula;
};

Peak combine(Op op, const Peak& a, const Peak& b, double value) {
  if (!a.formula && !b.formula) return {value};
  if (!b.formula) return {value, binary(op, *a.formula, b.value)};
  return {value, a.formula ? binary(op, *a.formula, *b.formula) : binary(op, a.value, *b.formula)};
}

Peak larger(const Peak& a, const Peak& b) { return combine(Op::Max, a, b, std::max(a.value, b.value)); }

Peak peak_of_instruction(const Expr& expr, const Instr& instr, const std::vector<Peak>& peaks) {
  const Peak& a = peaks[instr.args[instr.op == Op::Select ? 1 : 0]];
  const Peak& b = peaks[instr.args.back()];
  const Instr& last = expr[instr.args.back()];
  const bool is_literal = last.op == Op::Constant;
  switch (instr.op) {
    case Op::Add:
    case Op::Sub: return combine(Op::Add, a, b, a.value + b.value);
    case Op::Mul: return combine(Op::Mul, a, b, a.value * b.value);
    case Op::Div: return is_literal && b.value > 0 ? combine(Op::Div, a, b, a.value / b.value) : a;
    case Op::Sqrt: return {std::sqrt(a.value), a.formula ? std::optional(unary(Op::Sqrt, *a.formula)) : std::nullopt};
    case Op::Min:
    case Op::Max:
      // A bound that only clips adds nothing.
      return is_literal && (last.real > 0) != (instr.op == Op::Max) ? a : larger(a, b);
    case Op::Cast:
    case Op::RoundF16:
    case Op::RoundBF16:
    case Op::Select:
    case Op::Neg:
    case Op::Abs: return larger(a, b);
    case Op::Rem:
    case Op::Pow:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return larger(a, {1});
    default: return {1};
  }
}

Peak peak_of_map(const Expr& expr, const std::vector<Peak>& inputs) {
  std::vector<Peak> peaks;
  for (const Instr& instr : expr.code) {
    Peak peak;
    if (is_float(instr.type)) {
      peak = instr.op == Op::Constant ? Peak{std::isfinite(instr.real) ? std::abs(instr.real) : 0}
             : instr.op == Op::Load   ? inputs[instr.integer]
                                      : peak_of_instruction(expr, instr, peaks);
    }
    peaks.push_back(peak.value > FLT_MAX ? combine(Op::Min, peak, {FLT_MAX}, FLT_MAX) : peak);
  }
  return peaks.back();
}

Peak peak_of_result(const Graph& graph, const Node& node, const std::vector<Peak>& inputs) {
  if (const Map* map = node.as<Map>()) return peak_of_map(map->expr, inputs);
  if (node.is<Softmax>() || node.is<Recurrent>()) return {1};
  // One outlier in a row takes all of the row's norm.
  if (const Norm* norm = node.as<Norm>())
    return {std::sqrt(element_count(permute(graph[node.output()].shape, norm->axes)))};
  Peak largest{0};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (is_float(graph[node.inputs[i]].type) && (!node.is<Attention>() || is_contracted(node, i)))
      largest = larger(largest, inputs[i]);
  }
  if (!is_contraction(node)) return largest;
  Peak peak{overflows(largest.value, DType::F16) ? largest.value : 1};
  if (largest.formula) peak.formula = select(*largest.formula > largest_finite(DType::F16), *largest.formula, 1);
  return peak;
}

/// Whether a constant beyond F16 reaches a Map's result. One that only bounds or divides does not.
bool passes_on_huge(const Node& node, const std::vector<bool>& is_huge) {
  const Expr& expr = node.as<Map>()->expr;
  const auto is_beyond = [](double value) { return std::isfinite(value) && overflows(std::abs(value), DType::F16); };
  std::vector<bool> huge;
  for (const Instr& instr : expr.code) {
    bool result = std::ranges::any_of(instr.args, [&](int arg) { return huge[arg]; });
    if (instr.op == Op::Constant) result = is_beyond(instr.real);
    if (instr.op == Op::Load) result = is_huge[node.inputs[instr.integer]];
    if (instr.op == Op::Div) result = huge[instr.args[0]];
    if ((instr.op == Op::Min || instr.op == Op::Max) && expr[instr.args[1]].op == Op::Constant) {
      const double bound = expr[instr.args[1]].real;
      result = huge[instr.args[0]] || (is_beyond(bound) && (bound > 0) == (instr.op == Op::Max));
    }
    huge.push_back(result && is_float(instr.type) && instr.op != Op::Sigmoid && instr.op != Op::Tanh);
  }
  return huge.back();
}

}  // namespace

double peak_of(const Tensor& tensor) {
  note_traffic(tensor.byte_size());
  double peak = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double magnitude = std::abs(tensor.real(i));
    if (magnitude > peak && std::isfinite(magnitude)) peak = magnitude;
  }
  return peak;
}

std::vector<double> channel_peaks(const Tensor& weights, int64_t channels, int64_t groups, int64_t run) {
  note_traffic(weights.byte_size());
  std::vector<double> peaks(channels);
  const int64_t per_group = channels / groups;
  for (int64_t group = 0, i = 0; group < groups; ++group) {
    while (i < weights.size() / groups * (group + 1)) {
      for (double& peak : std::span(peaks).subspan(group * per_group, per_group)) {
        for (const int64_t end = i + run; i < end; ++i) peak = std::max(peak, std::abs(weights.real(i)));
      }
    }
  }
  return peaks;
}

double largest_finite(DType type) { return type == DType::F16 ? 65504 : type == DType::F64 ? DBL_MAX : FLT_MAX; }

double smallest_normal(DType type) { return type == DType::F16 ? 0x1p-14 : type == DType::F64 ? DBL_MIN : FLT_MIN; }

bool overflows(double magnitude, DType type) { return magnitude > largest_finite(type); }

bool underflows(double magnitude, DType type) { return magnitude > 0 && magnitude < smallest_normal(type); }

std::vector<double> estimate_peaks(const Graph& graph) {
  std::vector<double> peaks;
  for (const Value& value : graph.values)
    peaks.push_back(value.constant && is_float(value.type) ? peak_of(*value.constant) : 1);
  for (const Node& node : graph.nodes) {
    std::vector<Peak> inputs;
    for (const ValueId id : node.inputs) inputs.push_back({peaks[id]});
    peaks[node.output()] = peak_of_result(graph, node, inputs).value;
  }
  return peaks;
}

std::vector<double> peaks_of_first_release(const Graph& graph) {
  std::vector<bool> is_huge;
  for (const Value& value : graph.values)
    is_huge.push_back(value.constant && is_float(value.type) && overflows(peak_of(*value.constant), DType::F16));
  for (const Node& node : graph.nodes) {
    if (node.is<Softmax>() || node.is<Norm>() || node.is<Recurrent>()) continue;
    bool huge = node.is<Map>() && passes_on_huge(node, is_huge);
    for (size_t i = 0; i < node.inputs.size() && !node.is<Map>(); ++i)
      huge = huge || (is_huge[node.inputs[i]] && (!node.is<Attention>() || is_contracted(node, i)));
    is_huge[node.output()] = huge;
  }
  std::vector<double> peaks;
  for (const bool huge : is_huge) peaks.push_back(huge ? 2 * largest_finite(DType::F16) : 1);
  return peaks;
}

std::vector<std::optional<int>> record_peaks(const Graph& graph, const std::vector<double>& peaks, Tape& tape) {
  const TensorType number{DType::F64, {}};
  std::vector<std::optional<int>> entries;
  for (const Value& value : graph.values) {
    std::optional<int>& entry = entries.emplace_back();
    if (value.constant && is_float(value.type) && tape.find(*value.constant))
      entry = tape.add({number, Tape::Peaks{}, {tape.entry_of(value)}});
  }
  for (const Node& node : graph.nodes) {
    ExprBuilder builder({});
    std::vector<Peak> inputs;
    std::vector<int> operands;
    for (const ValueId id : node.inputs) {
      inputs.push_back({peaks[id]});
      if (!entries[id]) continue;
      inputs.back().formula = builder.load(std::ssize(operands), number.type, {}, {});
      operands.push_back(*entries[id]);
    }
    const std::optional<Scalar> formula = peak_of_result(graph, node, inputs).formula;
    if (!formula) continue;
    entries[node.output()] = formula->instr().op == Op::Load
                                 ? operands[formula->instr().integer]
                                 : tape.add({number, Tape::Result{Map{builder.finish(*formula)}}, operands});
  }
  return entries;
}

}  // namespace smelt
