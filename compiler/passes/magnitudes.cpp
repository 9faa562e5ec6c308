#include "compiler/passes/magnitudes.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "compiler/ir/node_kinds.h"
#include "compiler/support/large_memory.h"

namespace smelt {
namespace {

double peak_of_instruction(const Expr& expr, const Instr& instr, const std::vector<double>& peaks) {
  const double a = peaks[instr.args[instr.op == Op::Select ? 1 : 0]];
  const double b = peaks[instr.args.back()];
  const Instr& last = expr[instr.args.back()];
  const bool is_literal = last.op == Op::Constant;
  switch (instr.op) {
    case Op::Add:
    case Op::Sub: return a + b;
    case Op::Mul: return a * b;
    case Op::Div: return is_literal && b > 0 ? a / b : a;
    case Op::Sqrt: return std::sqrt(a);
    case Op::Min:
    case Op::Max:
      // A bound that only clips adds nothing.
      return is_literal && (last.real > 0) != (instr.op == Op::Max) ? a : std::max(a, b);
    case Op::Cast:
    case Op::RoundF16:
    case Op::RoundBF16:
    case Op::Select:
    case Op::Neg:
    case Op::Abs: return std::max(a, b);
    case Op::Rem:
    case Op::Pow:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return std::max(a, 1.0);
    default: return 1;
  }
}

double peak_of_map(const Node& map, const std::vector<double>& of_values) {
  const Expr& expr = map.as<Map>()->expr;
  std::vector<double> peaks;
  for (const Instr& instr : expr.code) {
    double peak = 1;
    if (is_float(instr.type)) {
      peak = instr.op == Op::Constant ? (std::isfinite(instr.real) ? std::abs(instr.real) : 0)
             : instr.op == Op::Load   ? of_values[map.inputs[instr.integer]]
                                      : peak_of_instruction(expr, instr, peaks);
    }
    peaks.push_back(std::min<double>(peak, FLT_MAX));
  }
  return peaks.back();
}

double peak_of_result(const Graph& graph, const Node& node, const std::vector<double>& peaks) {
  if (node.is<Map>()) return peak_of_map(node, peaks);
  if (node.is<Softmax>() || node.is<Recurrent>()) return 1;
  // One outlier in a row takes all of the row's norm.
  if (const Norm* norm = node.as<Norm>())
    return std::sqrt(element_count(permute(graph[node.output()].shape, norm->axes)));
  double largest = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (is_float(graph[node.inputs[i]].type) && (!node.is<Attention>() || is_contracted(node, i)))
      largest = std::max(largest, peaks[node.inputs[i]]);
  }
  return !is_contraction(node) || overflows(largest, DType::F16) ? largest : 1;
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

bool overflows(double magnitude, DType type) {
  return magnitude > (type == DType::F16 ? 65504 : type == DType::F64 ? DBL_MAX : FLT_MAX);
}

bool underflows(double magnitude, DType type) {
  return magnitude > 0 && magnitude < (type == DType::F16 ? 0x1p-14 : type == DType::F64 ? DBL_MIN : FLT_MIN);
}

std::vector<double> estimate_peaks(const Graph& graph) {
  std::vector<double> peaks;
  for (const Value& value : graph.values)
    peaks.push_back(value.constant && is_float(value.type) ? peak_of(*value.constant) : 1);
  for (const Node& node : graph.nodes) peaks[node.output()] = peak_of_result(graph, node, peaks);
  return peaks;
}

}  // namespace smelt
