#include "compiler/passes/released_passes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "compiler/ir/logit.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/recognise/attention.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// smelt 0.1 trusted a fill of at most this to absorb any score.
constexpr double kAbsorbing = -1e30;

/// Its Attention had a bias and nothing more. Layers that share a mask share what is made from that.
class BiasOnly {
 public:
  std::vector<ValueId> visit(Graph& graph, Node& node) {
    Attention* attention = node.as<Attention>();
    if (attention == nullptr || attention->has_key_ranges || (attention->logit && !make_bias(graph, node))) return {};
    if (!std::exchange(attention->zeroes_nan_rows, false) || node.inputs.size() == Attention::kFirstTerm) return {};

    // The guard against NaN was a bias of 0 for each row without keys, and a factor of 0 on its result.
    const ValueId bias = node.inputs.back();
    const auto is_live = [](Scalar largest) { return unary(Op::Abs, largest) < HUGE_VAL; };
    const ValueId largest = row_maximum(graph, bias);
    node.inputs.back() = once("live bias", {bias}, [&] {
      return elementwise(graph, {bias, largest}, [&](const auto& x) { return select(is_live(x[1]), x[0], 0); });
    });
    const ValueId live = once(
        "live", {bias}, [&] { return elementwise(graph, {largest}, [&](const auto& x) { return is_live(x[0]); }); });
    const ValueId attended = graph.add(node.op, node.inputs, graph[node.output()].type);
    return {elementwise(graph, {attended, live}, [](const auto& x) { return x[0] * x[1]; })};
  }

 private:
  /// Turns a logit that only adds and masks into its value for a score of 0.
  bool make_bias(Graph& graph, Node& node) {
    Attention& attention = *node.as<Attention>();
    const Expr logit = *attention.logit;
    const auto is_simple = [&](const Instr& instr) {
      return instr.op == Op::Constant ? instr.real <= kMaskingFill
                                      : instr.op == Op::Load || instr.op == Op::Add || instr.op == Op::Select;
    };
    if (!std::ranges::all_of(logit.code, is_simple)) return false;
    const std::vector<ValueId> terms(node.inputs.begin() + Attention::kFirstTerm, node.inputs.end());
    const DType type = graph[node.output()].type;
    if (const Instr& last = logit.result(); last.op == Op::Select) {
      const bool fills_if_true = logit[last.args[1]].op == Op::Constant;
      const Instr& fill = logit[last.args[fills_if_true ? 1 : 2]];
      if (fill.op == Op::Constant && fill.real > kAbsorbing)
        node.inputs[0] =
            without_keyless_queries(graph, node.inputs[0], terms[logit[last.args[0]].integer - 1], fills_if_true);
    }
    node.inputs.resize(Attention::kFirstTerm);
    node.inputs.push_back(once("bias", terms, [&] {
      const auto at_zero = [&](std::vector<Scalar> x) {
        // Adding -0 leaves no instruction.
        x.insert(x.begin(), x[0].builder->real(logit.contains(Op::Add) ? -0.0 : 0.0, type));
        const Scalar bias = logit_of(attention, x);
        if (bias.instr().op != Op::Select) return bias;
        Index args;
        for (const int arg : bias.instr().args) args.push_back({bias.builder, arg});
        // The fill came last.
        const bool is_turned = args[1].instr().op == Op::Constant && args[1].instr().real <= kMaskingFill;
        return is_turned ? select(!args[0], args[2], args[1]) : bias;
      };
      // The masks were read first, which decides the order of a step's operands.
      std::vector<ValueId> read = terms;
      std::ranges::stable_partition(read, [&](ValueId term) { return !is_float(graph[term].type); });
      const auto of_read = [&](const std::vector<Scalar>& elements) {
        std::vector<Scalar> x;
        for (const ValueId term : terms) x.push_back(elements[std::ranges::find(read, term) - read.begin()]);
        return at_zero(x);
      };
      return elementwise(graph, read, of_read, type);
    }));
    attention.logit.reset();
    return true;
  }

  ValueId without_keyless_queries(Graph& graph, ValueId queries, ValueId mask, bool hides) {
    const ValueId keeps =
        hides ? once("keeps", {mask}, [&] { return elementwise(graph, {mask}, [](const auto& x) { return !x[0]; }); })
              : mask;
    return elementwise(graph, {queries, row_maximum(graph, keeps)},
                       [](const auto& x) { return select(x[1], x[0], 0); });
  }

  ValueId row_maximum(Graph& graph, ValueId value) {
    return once("maximum", {value}, [&] { return graph.add(Reduce{Combiner::Max, {3}}, {value}); });
  }

  ValueId once(const std::string& what, const std::vector<ValueId>& from, const std::function<ValueId()>& make) {
    const auto [entry, is_new] = made_.try_emplace({what, from});
    return is_new ? entry->second = make() : entry->second;
  }

  std::map<std::pair<std::string, std::vector<ValueId>>, ValueId> made_;
};

Graph keep_only_biases(Graph graph) {
  BiasOnly pass;
  return Rewriter::run(std::move(graph),
                       [&](Rewriter& rewriter, Node& node) { return pass.visit(rewriter.graph(), node); });
}

}  // namespace

std::vector<Pass> pipeline_of_first_release(const Graph& graph, const PipelineOptions& options) {
  const Strategy strategy = options.strategy;
  std::vector<Pass> passes = pipeline(graph, options);
  const auto named = [&](std::string_view name) { return std::ranges::find(passes, name, &Pass::name); };
  named("recognise-attention")->run = [](Graph g) { return recognise_attention(std::move(g), false); };
  passes.insert(named("recognise-attention") + 1, {"keep-only-biases", keep_only_biases});
  // It folded into the weights' own type, whichever type stored them later.
  const bool has_halves = std::ranges::any_of(graph.values, is_half, &Value::type);
  named("fold-affine")->run = [=](Graph g) {
    return fold_affine(std::move(g), has_halves ? std::nullopt : std::optional(DType::F32));
  };
  // It widened the results of TF32 only to what a load needs.
  if (options.precision == Precision::TF32 && strategy.channels_last && !has_halves)
    named("pad-channels")->run = [](Graph g) { return pad_channels(std::move(g), 4, 4); };
  if (options.precision == Precision::FP32) passes.erase(named("pad-channels"));
  named("assign-precision")->run = [=](Graph g) {
    return assign_precision(std::move(g), storage_type(options.precision), options.keep_fp32, false);
  };
  const OperandRules rules{.channels_last = strategy.channels_last, .is_current = false, .fills_concats_early = false};
  named("separate-concat-inputs")->run = [=](Graph g) { return separate_concat_inputs(std::move(g), rules); };
  named("assign-layouts")->run = [=](Graph g) { return assign_layouts(std::move(g), rules); };
  for (Pass& pass : passes) {
    if (pass.name == "fold-constants") pass.run = fold_expanded_terms_too;
  }
  passes.erase(named("merge-duplicates"));  // The first of the two.
  for (const char* later :
       {"share-key-heads", "derive-key-ranges",   "inline-halves",       "merge-gates",          "merge-rotations",
        "view-offsets",    "split-searches",      "pad-heads",           "invert-scatters",      "keep-quantised",
        "pad-matrices",    "solve-masks",         "convolve-by-phases",  "fold-padding",         "merge-groups",
        "fold-scales",     "merge-byte-products", "split-image-norms",   "spell-out-wide-heads", "inline-scatters",
        "join-slices",     "sink-permutations",   "gather-before-norms", "unfold-taps",          "turn-weighted-sums",
        "merge-branches"})
    passes.erase(named(later));
  return passes;
}

}  // namespace smelt
