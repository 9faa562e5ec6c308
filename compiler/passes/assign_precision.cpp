#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/magnitudes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/precise_values.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// A constant of this many elements is stored narrow even where only a Map reads it.
constexpr int64_t kLargeConstant = 65536;
/// Elements that are this many times smaller than a value's estimated peak still matter.
constexpr double kSpread = 16;

bool is_sum(const Node& node) {
  if (const Reduce* reduce = node.as<Reduce>()) return reduce->combiner <= Combiner::Product;
  if (const Pool* pool = node.as<Pool>()) return pool->combiner == Combiner::Sum;
  return node.is<Scan>();
}

/// Whether a sum is `tanh(x) + 1` or the like, which is neither huge nor, unless it cancels anyway, tiny.
bool is_squashed_and_shifted(const Expr& expr, const Instr& sum) {
  const auto has = [&](Op op) { return std::ranges::any_of(sum.args, [&](int arg) { return expr[arg].op == op; }); };
  return has(Op::Tanh) && has(Op::Constant);
}

/// Whether a Map may give values far larger or smaller than those it reads. The cube in a GELU does not, since it ends
/// in a tanh.
bool amplifies(const Node& node, bool by_purpose) {
  if (!node.is<Map>()) return false;
  const Expr& expr = node.as<Map>()->expr;
  std::vector<bool> is_amplified;
  for (const Instr& instr : expr.code) {
    const bool starts =
        instr.op == Op::Exp || instr.op == Op::Pow || (instr.op == Op::Mul && instr.args[0] == instr.args[1]) ||
        (by_purpose && instr.op == Op::Div && is_float(instr.type) && expr[instr.args[1]].op != Op::Constant);
    const bool ends = by_purpose && instr.op == Op::Add && is_squashed_and_shifted(expr, instr);
    is_amplified.push_back(starts ||
                           (!ends && std::ranges::any_of(instr.args, [&](int arg) { return is_amplified[arg]; })));
  }
  return is_amplified.back();
}

class Narrower {
 public:
  Narrower(Graph& graph, DType type, const NodeFilter& keep_fp32, bool by_purpose)
      : graph_(graph),
        uses_(graph),
        type_(type),
        keep_fp32_(keep_fp32),
        by_purpose_(by_purpose),
        peaks_(by_purpose ? estimate_peaks(graph) : peaks_of_first_release(graph)),
        precise_(by_purpose ? find_precise_values(graph) : std::vector<Precise>(graph.values.size())),
        wanted_(graph.values.size()) {
    if (Tape::current() != nullptr && type == DType::F16) peak_entries_ = record_peaks(graph, peaks_, *Tape::current());
    find_wanted_values();
  }

  void run() {
    for (Node& node : graph_.nodes) {
      if (node.is<Custom>() || multiplies_bytes(graph_, node)) continue;
      for (const ValueId output : node.outputs) {
        if (!is_open(output)) continue;
        passed_.clear();
        graph_[output].type = stores_narrow(node, output) ? type_ : DType::F32;
        if (graph_[output].type == type_) record_limits(node);
      }
      const bool looks_up = node.is<Map>() && node.as<Map>()->expr.contains(Op::CheckIndex);  // An embedding.
      if ((graph_[node.output()].type != type_ && !looks_up) || is_contraction(node) || is_kept(node)) continue;
      for (const ValueId input : node.inputs) {
        Value& value = graph_[input];
        passed_.clear();
        if (!value.constant || !is_open(input) || !fits(input) || is_precise(input) || value.size() < kLargeConstant)
          continue;
        value.constant = convert_constant(value, type_);
        value.type = type_;
        record_limits(node);
      }
    }
  }

 private:
  /// The range that the peak of a value was found to lie in.
  struct Test {
    ValueId value;
    double least;
    double most;
  };

  /// Has `smelt refit` repeat the tests behind the decision in hand.
  void record_limits(const Node& node) const {
    for (const auto& [value, least, most] : passed_) {
      if (peak_entries_.empty() || !peak_entries_[value]) continue;
      Tape::current()->add_limit({*peak_entries_[value], least, most, Tape::Limit::Decision::StoreF16,
                                  node.origins.empty() ? "" : node.origins.front().name});
    }
  }

  bool is_open(ValueId id) const {
    return compute_type(graph_[id].type) == DType::F32 && !uses_.is_input(id) && !uses_.is_output(id);
  }

  bool is_precise(ValueId id) const {
    return precise_[id].resolution || ((precise_[id].range || precise_[id].headroom) && type_ == DType::F16);
  }
  bool is_huge(ValueId id) const {
    if (overflows(peaks_[id], type_)) return true;
    passed_.push_back({id, 0, largest_finite(type_)});
    return false;
  }
  bool is_tiny(ValueId id, double spread = 1) const {
    if (by_purpose_ && underflows(peaks_[id] / spread, type_)) return true;
    passed_.push_back({id, smallest_normal(type_) * spread, largest_finite(type_)});
    return false;
  }
  bool fits(ValueId id) const { return !is_huge(id) && !is_tiny(id); }
  bool is_kept(const Node& node) const { return keep_fp32_.matches(node.origins); }

  bool runs_narrow(const Node& node) const {
    if (!is_contraction(node) || is_huge(node.output()) || is_precise(node.output()) || is_kept(node)) return false;
    // A bias that small is lost in the sum, but weights that small would lose their own bits.
    return std::all_of(node.inputs.begin(), node.inputs.begin() + 2,
                       [&](ValueId id) { return !graph_[id].constant || fits(id); });
  }

  /// Whether a value has one reader, or all of its readers move it to where it is wanted narrow.
  bool is_only_moved(ValueId id) const {
    const auto moves_to_wanted = [&](int reader) {
      return is_movement(graph_.nodes[reader]) && wanted_[graph_.nodes[reader].output()];
    };
    return uses_.sole_consumer(id) != Uses::kNone ||
           (by_purpose_ && std::ranges::all_of(uses_.consumers(id), moves_to_wanted));
  }

  void find_wanted_values() {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        const bool only_moves = node->is<Concat>() || (is_movement(*node) && is_only_moved(node->inputs[i]));
        if ((runs_narrow(*node) && is_contracted(*node, i)) || (only_moves && wanted_[node->output()])) {
          wanted_[node->inputs[i]] = true;
        }
      }
    }
  }

  bool stores_narrow(const Node& node, ValueId output) const {
    if (type_ == DType::F32 || is_huge(output) || is_sum(node) || is_kept(node)) return false;
    if (is_contraction(node)) return runs_narrow(node);
    const auto is_narrow = [&](ValueId input) { return graph_[input].type == type_; };
    const bool only_moves = node.is<Concat>() || is_movement(node);
    if (is_precise(output)) return only_moves && std::ranges::all_of(node.inputs, is_narrow);
    if (wanted_[output]) return true;
    if (node.is<Concat>()) return std::ranges::all_of(node.inputs, is_narrow);
    const auto feeds_arithmetic = [&](int reader) {
      return graph_.nodes[reader].is<Map>() || is_sum(graph_.nodes[reader]);
    };
    if (amplifies(node, by_purpose_) && std::ranges::all_of(uses_.consumers(output), feeds_arithmetic)) return false;
    if (!only_moves && is_tiny(output, kSpread)) return false;
    return std::ranges::any_of(node.inputs, [&](ValueId input) {
      return (is_narrow(input) && !graph_[input].constant) || (by_purpose_ && scales_sums(node, input));
    });
  }

  /// Whether a node gives a product of codes its true size, as a float product's result has it.
  bool scales_sums(const Node& node, ValueId input) const {
    const int producer = uses_.producer(input);
    return producer != Uses::kNone && multiplies_bytes(graph_, graph_.nodes[producer]) && node.is<Map>() &&
           node.as<Map>()->expr.contains(Op::Mul);
  }

  Graph& graph_;
  Uses uses_;
  DType type_;
  const NodeFilter& keep_fp32_;
  bool by_purpose_;
  std::vector<double> peaks_;
  std::vector<Precise> precise_;
  std::vector<bool> wanted_;                      ///< Read by a contraction that runs narrow.
  std::vector<std::optional<int>> peak_entries_;  ///< On the tape, if the type has a range to leave.
  mutable std::vector<Test> passed_;
};

void widen(Graph& graph, const NodeFilter& keep_fp32) {
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      if (is_half(graph[output].type) && !uses.is_output(output) && !node.is<Custom>() &&
          keep_fp32.matches(node.origins)) {
        graph[output].type = DType::F32;
      }
    }
  }
}

}  // namespace

Graph assign_precision(Graph graph, std::optional<DType> type, const NodeFilter& keep_fp32, bool by_purpose) {
  type ? Narrower(graph, *type, keep_fp32, by_purpose).run() : widen(graph, keep_fp32);
  return graph;
}

}  // namespace smelt
