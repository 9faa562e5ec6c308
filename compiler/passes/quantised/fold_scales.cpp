#include <algorithm>
#include <map>
#include <optional>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/quantiser.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantised/rewrites.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// `offset + sum(term * factor)`. A term is an integer as a float, and the rest depends on constants alone.
struct LinearForm {
  std::map<int, Scalar> factors;  ///< By term.
  std::optional<Scalar> offset;

  LinearForm operator*(Scalar by) const {
    LinearForm result = *this;
    for (auto& [term, factor] : result.factors) factor = factor * by;
    if (offset) result.offset = *offset * by;
    return result;
  }

  LinearForm operator+(const LinearForm& other) const {
    LinearForm result = *this;
    for (const auto& [term, factor] : other.factors) {
      const auto [place, is_new] = result.factors.emplace(term, factor);
      if (!is_new) place->second = place->second + factor;
    }
    if (other.offset) result.offset = offset ? *offset + *other.offset : *other.offset;
    return result;
  }
};

class ScaleFolder {
 public:
  ScaleFolder(Graph& graph, const Node& node)
      : graph_(graph), node_(node), expr_(node.as<Map>()->expr), map_(graph, graph[node.output()].shape) {}

  Node run() {
    const Index old = map_.splice(expr_, map_.coords(),
                                  [&](int64_t input, const Index& at) { return map_.read(node_.inputs[input], at); });
    for (size_t id = 0; id < expr_.code.size(); ++id) {
      const Instr& instr = expr_.code[id];
      const auto is_fixed = [&](int arg) -> bool { return is_fixed_[arg]; };
      is_fixed_.push_back(instr.op == Op::Load ? is_vector(instr)
                                               : instr.op != Op::Coord && std::ranges::all_of(instr.args, is_fixed));
      const bool stays = is_fixed_.back() || instr.op < Op::Cast;
      values_.push_back(stays ? old[id] : rebuild(instr));
      forms_.push_back(is_fixed_.back() ? LinearForm{.offset = old[id]} : form_of(instr, values_.back()));
    }
    return map_.make_node(values_.back(), node_.output());
  }

 private:
  /// Whether it reads a constant along one axis at most, the same for all.
  bool is_vector(const Instr& load) {
    return graph_[node_.inputs[load.integer]].constant && std::ranges::all_of(load.args, [&](int arg) {
             const Instr& index = expr_[arg];
             if (index.op == Op::Coord && !axis_) axis_ = index.integer;
             return index.op == Op::Constant || (index.op == Op::Coord && index.integer == axis_);
           });
  }

  std::optional<LinearForm> form_of(const Instr& instr, Scalar value) {
    if (instr.type != DType::F32) return std::nullopt;
    if (instr.op == Op::Cast && is_integer(expr_[instr.args[0]].type)) return LinearForm{{{value.id, map_.real(1)}}};
    if (instr.op != Op::Add && instr.op != Op::Sub && instr.op != Op::Mul) return std::nullopt;
    const std::optional<LinearForm>& a = forms_[instr.args[0]];
    const std::optional<LinearForm>& b = forms_[instr.args[1]];
    if (!a || !b) return std::nullopt;
    if (instr.op != Op::Mul) return *a + *b * map_.real(instr.op == Op::Sub ? -1 : 1);
    if (is_fixed_[instr.args[0]]) return *b * values_[instr.args[0]];
    return is_fixed_[instr.args[1]] ? std::optional(*a * values_[instr.args[1]]) : std::nullopt;
  }

  /// Only a quantiser gets a folded form. Its rounding hides that a code at the zero point no longer gives just 0.
  Scalar rebuild(const Instr& instr) {
    if (const auto quantiser = quantiser_of(instr, [&](int id) -> const Instr& { return expr_[id]; })) {
      const std::optional<LinearForm>& form = forms_[quantiser->real];
      const Scalar rounded = unary(Op::Round, form ? value_of(*form) : values_[quantiser->real]);
      const bool adds_zero = quantiser->zero && !is_zero_constant(expr_[expr_[*quantiser->zero].args[0]]);
      return cast(adds_zero ? rounded + values_[*quantiser->zero] : rounded, instr.type);
    }
    Index args;
    for (const int arg : instr.args) args.push_back(values_[arg]);
    return instr.op == Op::Cast ? cast(args[0], instr.type) : map_.apply(instr.op, args);
  }

  bool is_zero_constant(const Instr& instr) const {
    return instr.op == Op::Load && pin_if_zero(graph_[node_.inputs[instr.integer]]);
  }

  Scalar value_of(const LinearForm& form) {
    Scalar result = form.offset ? folded(*form.offset) : map_.real(0);
    for (const auto& [term, factor] : form.factors) result = Scalar{&map_, term} * folded(factor) + result;
    return result;
  }

  /// One load in place of arithmetic on constants.
  Scalar folded(Scalar value) {
    if (value.instr().op == Op::Constant || value.instr().op == Op::Load) return value;
    const Expr expr = map_.finish(value);
    Shape shape(map_.domain().size(), 1);
    if (axis_ && uses_axis(expr, *axis_)) shape[*axis_] = map_.domain()[*axis_];
    MapBuilder constant(graph_, shape);
    const auto read = [&](int64_t id, const Index& at) { return constant.read(static_cast<ValueId>(id), at); };
    return map_.read(fold_now(graph_, constant.add(constant.splice(expr, constant.coords(), read).back(), DType::F32)));
  }

  Graph& graph_;
  const Node& node_;
  const Expr& expr_;
  MapBuilder map_;
  std::optional<int64_t> axis_;
  // By instruction.
  std::vector<bool> is_fixed_;  ///< Whether it depends on constant vectors alone.
  Index values_;
  std::vector<std::optional<LinearForm>> forms_;
};

}  // namespace

Graph fold_scales(Graph graph) {
  return Rewriter::run(std::move(graph), [](Rewriter& rewriter, Node& node) {
    const auto is_sum_of_codes = [&](ValueId id) {
      const Node* producer = rewriter.producer(id);
      return producer != nullptr && multiplies_bytes(rewriter.graph(), *producer);
    };
    if (node.is<Map>() && std::ranges::any_of(node.inputs, is_sum_of_codes))
      node = ScaleFolder(rewriter.graph(), node).run();
    return std::vector<ValueId>();
  });
}

}  // namespace smelt
