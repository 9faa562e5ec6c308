#include <algorithm>
#include <cmath>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// A constant of this many elements is stored narrow even where only a Map reads it.
constexpr int64_t kLargeConstant = 65536;

bool is_sum(const Node& node) {
  if (const Reduce* reduce = node.as<Reduce>()) return reduce->combiner <= Combiner::Product;
  if (const Pool* pool = node.as<Pool>()) return pool->combiner == Combiner::Sum;
  return node.is<Scan>();
}

/// Whether a Map may give values far larger than those it reads.
bool amplifies(const Node& node) {
  return node.is<Map>() && std::ranges::any_of(node.as<Map>()->expr.code, [](const Instr& instr) {
           return instr.op == Op::Exp || instr.op == Op::Pow || (instr.op == Op::Mul && instr.args[0] == instr.args[1]);
         });
}

class Narrower {
 public:
  Narrower(Graph& graph, DType type, const NodeFilter& keep_fp32)
      : graph_(graph),
        uses_(graph),
        type_(type),
        keep_fp32_(keep_fp32),
        huge_(graph.values.size()),
        wanted_(graph.values.size()) {
    find_huge_values();
    find_wanted_values();
  }

  void run() {
    for (Node& node : graph_.nodes) {
      for (const ValueId output : node.outputs) {
        if (is_open(output)) graph_[output].type = stores_narrow(node, output) ? type_ : DType::F32;
      }
      const bool looks_up = node.is<Map>() && node.as<Map>()->expr.contains(Op::CheckIndex);  // An embedding.
      if ((graph_[node.output()].type != type_ && !looks_up) || is_contraction(node) || is_kept(node)) continue;
      for (const ValueId input : node.inputs) {
        Value& value = graph_[input];
        if (!value.constant || !is_open(input) || huge_[input] || value.size() < kLargeConstant) continue;
        value.constant = value.constant->converted(type_);
        value.type = type_;
      }
    }
  }

 private:
  bool is_open(ValueId id) const {
    return compute_type(graph_[id].type) == DType::F32 && !uses_.is_input(id) && !uses_.is_output(id);
  }

  bool overflows(double value) const { return type_ == DType::F16 && std::isfinite(value) && std::abs(value) > 65504; }

  /// Whether a constant that does not fit reaches a Map's result. One that only bounds or divides does not.
  bool passes_on_huge(const Node& node) const {
    std::vector<bool> huge;
    for (const Instr& instr : node.as<Map>()->expr.code) {
      const auto is_huge = [&](int arg) { return static_cast<bool>(huge[arg]); };
      bool result = std::ranges::any_of(instr.args, is_huge);
      if (instr.op == Op::Constant) result = overflows(instr.real);
      if (instr.op == Op::Load) result = huge_[node.inputs[instr.integer]];
      if (instr.op == Op::Div) result = is_huge(instr.args[0]);
      if ((instr.op == Op::Min || instr.op == Op::Max) && node.as<Map>()->expr[instr.args[1]].op == Op::Constant) {
        const double bound = node.as<Map>()->expr[instr.args[1]].real;
        result = is_huge(instr.args[0]) || (overflows(bound) && (bound > 0) == (instr.op == Op::Max));
      }
      huge.push_back(result && is_float(instr.type) && instr.op != Op::Sigmoid && instr.op != Op::Tanh);
    }
    return huge.back();
  }

  void find_huge_values() {
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      const std::optional<Tensor>& constant = graph_.values[id].constant;
      if (!constant || !is_float(constant->type())) continue;
      for (int64_t i = 0; i < constant->size() && !huge_[id]; ++i) huge_[id] = overflows(constant->real(i));
    }
    for (const Node& node : graph_.nodes) {
      if (node.is<Softmax>() || node.is<Norm>() || node.is<Recurrent>()) continue;
      bool huge = node.is<Map>() && passes_on_huge(node);
      for (size_t i = 0; i < node.inputs.size() && !node.is<Map>(); ++i) {
        huge = huge || (huge_[node.inputs[i]] && (!node.is<Attention>() || is_contracted(node, i)));
      }
      huge_[node.output()] = huge;
    }
  }

  bool is_kept(const Node& node) const { return keep_fp32_.matches(node.origins); }
  bool runs_narrow(const Node& node) const { return is_contraction(node) && !huge_[node.output()] && !is_kept(node); }

  void find_wanted_values() {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        const bool only_moves =
            node->is<Concat>() || (is_movement(*node) && uses_.sole_consumer(node->inputs[i]) != Uses::kNone);
        if ((runs_narrow(*node) && is_contracted(*node, i)) || (only_moves && wanted_[node->output()])) {
          wanted_[node->inputs[i]] = true;
        }
      }
    }
  }

  bool stores_narrow(const Node& node, ValueId output) const {
    if (type_ == DType::F32 || huge_[output] || is_sum(node) || is_kept(node)) return false;
    if (is_contraction(node) || wanted_[output]) return true;
    const auto is_narrow = [&](ValueId input) { return graph_[input].type == type_; };
    if (node.is<Concat>()) return std::ranges::all_of(node.inputs, is_narrow);
    const auto feeds_arithmetic = [&](int reader) {
      return graph_.nodes[reader].is<Map>() || is_sum(graph_.nodes[reader]);
    };
    if (amplifies(node) && std::ranges::all_of(uses_.consumers(output), feeds_arithmetic)) return false;
    return std::ranges::any_of(node.inputs, [&](ValueId input) { return is_narrow(input) && !graph_[input].constant; });
  }

  Graph& graph_;
  Uses uses_;
  DType type_;
  const NodeFilter& keep_fp32_;
  std::vector<bool> huge_;    ///< May hold finite values that the narrow type cannot, such as a mask's -1e9.
  std::vector<bool> wanted_;  ///< Read by a contraction that runs narrow.
};

void widen(Graph& graph, const NodeFilter& keep_fp32) {
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      if (is_half(graph[output].type) && !uses.is_output(output) && keep_fp32.matches(node.origins)) {
        graph[output].type = DType::F32;
      }
    }
  }
}

}  // namespace

Graph assign_precision(Graph graph, std::optional<DType> type, const NodeFilter& keep_fp32) {
  type ? Narrower(graph, *type, keep_fp32).run() : widen(graph, keep_fp32);
  return graph;
}

}  // namespace smelt
