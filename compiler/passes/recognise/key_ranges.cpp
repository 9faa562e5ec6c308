#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/ir/logit.h"
#include "compiler/ir/tape.h"
#include "compiler/passes/recognise/attention.h"
#include "compiler/passes/recognise/masks.h"

namespace smelt {
namespace {

/// No score makes up for so much. It is a little less than fp16's lowest number takes off.
constexpr double kHidingGap = 60000;
/// A larger constant mask is treated as any other, so that it is never held whole.
constexpr int64_t kMostFolded = int64_t{1} << 24;

/// Whether skipped blocks can save more than the ranges cost. A cache that has a length is mostly seen up to that.
bool may_pay(int64_t queries, int64_t keys, bool has_length) {
  return keys <= INT32_MAX && ((queries >= 128 && keys >= 256) || (keys >= 512 && !has_length));
}

/// Whether a logit stays near its value for a score of 0: it may be capped, and then only added to, replaced or
/// clamped.
bool follows_score(const Expr& logit) {
  std::vector<bool> has_score;
  std::vector<bool> has_term;
  for (const Instr& instr : logit.code) {
    const auto in_args = [&](const std::vector<bool>& has) {
      return std::ranges::count_if(instr.args, [&](int arg) { return has[arg]; });
    };
    const int64_t scores = in_args(has_score);
    has_score.push_back(scores > 0 || (instr.op == Op::Load && instr.integer == 0));
    has_term.push_back(in_args(has_term) > 0 || (instr.op == Op::Load && instr.integer != 0));
    if (scores == 0) continue;
    const bool masks = instr.op == Op::Add || instr.op == Op::Select || instr.op == Op::Max || instr.op == Op::Min;
    const bool caps = instr.op == Op::Tanh || instr.op == Op::Mul || (instr.op == Op::Div && has_score[instr.args[0]]);
    if (scores > 1 || !(masks || (caps && !has_term.back()))) return false;
  }
  return true;
}

bool only_adds_and_selects(const Expr& logit) {
  return std::ranges::all_of(logit.code, [](const Instr& instr) {
    return instr.op == Op::Constant || instr.op == Op::Load || instr.op == Op::Add || instr.op == Op::Select;
  });
}

/// A constant equal to a value. Folding leaves the Maps that blow constants up, and a causal mask comes from those.
std::optional<ValueId> as_constant(Rewriter& rewriter, ValueId value) {
  Graph& graph = rewriter.graph();
  if (graph[value].constant) return value;
  MapBuilder map(graph, graph[value].shape);
  bool is_constant = true;
  const Scalar element = read_through_maps(rewriter, map, value, map.coords(), [&](ValueId id, const Index& index) {
    is_constant = is_constant && graph[id].constant;
    return map.read(id, index);
  });
  return is_constant ? std::optional(fold_now(graph, map.add(element, graph[value].type))) : std::nullopt;
}

struct Derived {
  ValueId ranges = 0;
  bool replaces_terms = false;
};

class Deriver {
 public:
  Deriver(Rewriter& rewriter, const Node& node)
      : rewriter_(rewriter),
        graph_(rewriter.graph()),
        attention_(*node.as<Attention>()),
        terms_(terms_of(node)),
        inputs_(node.inputs.begin() + Attention::kFirstTerm, node.inputs.end()),
        type_(compute_type(graph_[node.output()].type)),
        domain_{1, 1, 1, graph_[node.inputs[1]].shape[2]} {
    for (const ValueId input : inputs_) {
      for (const size_t axis : {0, 2}) domain_[axis] = std::max(domain_[axis], graph_[input].shape[axis]);
    }
  }

  std::optional<Derived> derive() {
    const auto tells_heads_apart = [&](ValueId id) { return graph_[id].shape[1] > 1; };
    const auto tells_keys_apart = [&](ValueId id) { return graph_[id].shape[3] > 1; };
    if (std::ranges::any_of(terms_, tells_heads_apart) || std::ranges::none_of(terms_, tells_keys_apart) ||
        (attention_.logit && !follows_score(*attention_.logit))) {
      return std::nullopt;
    }
    is_constant_ = element_count(domain_) <= kMostFolded && fold_inputs();
    const auto is_trained = [&](ValueId id) { return graph_[id].trained && graph_[id].trained->is_certain; };
    if (std::ranges::any_of(inputs_, is_trained)) return std::nullopt;
    const ValueId ranges = add_ranges();
    if (!is_constant_) return Derived{ranges};
    if (!hides_enough(*graph_[ranges].constant)) return std::nullopt;
    for (const ValueId input : inputs_) pin(*graph_[input].constant);
    graph_[ranges].trained.reset();
    return Derived{ranges, keeps_scores_within(ranges)};
  }

 private:
  /// Replaces the inputs with constants, if all can be.
  bool fold_inputs() {
    std::vector<ValueId> constants;
    for (const ValueId input : inputs_) {
      const std::optional<ValueId> constant = as_constant(rewriter_, input);
      if (!constant) return false;
      constants.push_back(*constant);
    }
    inputs_ = constants;
    std::copy_n(constants.begin(), terms_.size(), terms_.begin());
    return true;
  }

  ValueId settle(ValueId value) { return is_constant_ ? fold_now(graph_, value) : value; }

  /// `at` is a position in the domain, here and below. A read is clamped, which broadcasts.
  static Scalar is_within(MapBuilder& map, ValueId ranges, const Index& at) {
    const auto side = [&](int64_t which) {
      return cast(map.read(ranges, {at[0], at[1], at[2], map.integer(which)}), DType::I64);
    };
    return at[3] >= side(0) && at[3] < side(1);
  }

  Scalar exists(MapBuilder& map, const Index& at) const {
    return attention_.has_key_ranges ? is_within(map, inputs_.back(), at) : map.integer(1, DType::Bool);
  }

  Scalar logit_for(double score, MapBuilder& map, const Index& at) const {
    std::vector<Scalar> arguments{map.real(score, type_)};
    for (const ValueId term : terms_) arguments.push_back(map.read(term, at));
    return logit_of(attention_, arguments);
  }

  ValueId row_maximum(MapBuilder& map, Scalar element) {
    return settle(graph_.add(Reduce{Combiner::Max, {3}}, {settle(map.add(element, element.type()))}));
  }

  ValueId add_ranges() {
    MapBuilder logits(graph_, domain_);
    const ValueId best =
        row_maximum(logits, select(exists(logits, logits.coords()), logit_for(0, logits, logits.coords()), -HUGE_VAL));

    // One reduction finds both ends, since the first key is the largest of the negated ones.
    const int64_t keys = domain_[3];
    MapBuilder sides(graph_, {domain_[0], domain_[2], 2, keys});
    const Index at{sides.coord(0), sides.integer(0), sides.coord(1), sides.coord(3)};
    const Scalar is_seen = exists(sides, at) && !(sides.read(best, at) - logit_for(0, sides, at) > kHidingGap);
    const Scalar side = select(sides.coord(2) < 1, select(is_seen, at[3] * -1, -keys), select(is_seen, at[3] + 1, 0));
    const ValueId ends = row_maximum(sides, cast(side, DType::I32));

    MapBuilder ranges(graph_, {domain_[0], 1, domain_[2], 2});
    Scalar end =
        unary(Op::Abs, ranges.read(ends, {ranges.coord(0), ranges.coord(2), ranges.coord(3), ranges.integer(0)}));
    // No seen key lies past the ranges so far. Saying so lets `find_limits` see that.
    if (attention_.has_key_ranges)
      end = minimum(
          end, ranges.read(inputs_.back(), {ranges.coord(0), ranges.coord(1), ranges.coord(2), ranges.integer(1)}));
    return settle(ranges.add(end, DType::I32));
  }

  bool hides_enough(const Tensor& ranges) const {
    int64_t seen = 0;
    for (int64_t i = 0; i < ranges.size(); i += 2)
      seen += std::max<int64_t>(ranges.integer(i + 1) - ranges.integer(i), 0);
    return seen <= element_count(domain_) / 8 * 7;
  }

  /// Whether every logit within constant ranges is just its score.
  bool keeps_scores_within(ValueId ranges) {
    if (attention_.logit && !only_adds_and_selects(*attention_.logit)) return false;
    MapBuilder map(graph_, domain_);
    const Index at = map.coords();
    const Scalar keeps = equal(logit_for(0, map, at), 0) && equal(logit_for(1, map, at), 1);
    const Tensor changed = *graph_[settle(map.add(is_within(map, ranges, at) && !keeps, DType::Bool))].constant;
    return changed.byte_view().find_first_not_of('\0') == std::string_view::npos;
  }

  Rewriter& rewriter_;
  Graph& graph_;
  Attention attention_;
  std::vector<ValueId> terms_;
  std::vector<ValueId> inputs_;  ///< The terms, and any ranges so far.
  DType type_;
  Shape domain_;  ///< [B, 1, Q, S], as far as the inputs differ along those axes.
  bool is_constant_ = false;
};

}  // namespace

Graph derive_key_ranges(Graph graph) {
  std::map<std::string, std::optional<Derived>> known;
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    Attention* attention = node.as<Attention>();
    if (attention == nullptr || current[node.output()].size() == 0) return {};
    const int64_t keys = current[node.inputs[1]].shape[2];
    if (!may_pay(current[node.output()].shape[2], keys, attention->has_key_ranges)) return {};
    const auto [entry, is_new] = known.try_emplace(masking_of(current, node));
    if (is_new) entry->second = Deriver(rewriter, node).derive();
    const std::optional<Derived>& derived = entry->second;
    if (!derived) return {};
    node.inputs.resize(Attention::kFirstTerm + (derived->replaces_terms ? 0 : terms_of(node).size()));
    node.inputs.push_back(derived->ranges);
    if (derived->replaces_terms) attention->logit.reset();
    attention->has_key_ranges = true;
    return {};
  });
}

}  // namespace smelt
