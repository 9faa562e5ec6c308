#include "compiler/refit/refit.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/backends/native/native.h"
#include "compiler/driver/assemble.h"
#include "compiler/driver/optimised_graph.h"
#include "compiler/emit/weights_file.h"
#include "compiler/lower/weight_pool.h"
#include "compiler/support/cure.h"
#include "compiler/support/text.h"
#include "compiler/support/version.h"

namespace smelt {
namespace {

class Refitter {
 public:
  Refitter(const Recipe& recipe, const std::map<std::string, std::string>& literals, const CompileOptions& options)
      : recipe_(recipe), literals_(literals), options_(options) {}

  std::string run(std::vector<VariantGraph> graphs) {
    if (graphs.size() != recipe_.variants.size()) refuse("the manifest's flags do not give its variants");
    variants_.resize(graphs.size());
    for (const size_t index : largest_first(graphs))
      variants_[index] = repeat(std::move(graphs[index].graph), recipe_.variants[index]);
    pool_.finish(variants_);
    if (weights_layout_of(variants_) != recipe_.layout) refuse("its weights would be laid out in another way");
    return weights_file(recipe_.layout, variants_.front().program.weights);
  }

 private:
  Variant repeat(Graph imported, const Recipe::Variant& recorded) {
    check_ports("inputs", imported, imported.inputs, recorded.inputs);
    check_ports("outputs", imported, imported.outputs, recorded.outputs);
    const std::vector<Cut>& cuts = recorded.lowering.cuts;
    const OptimisedGraph optimised(std::move(imported), recorded.lowering.channels_last, options_);
    const Lowering lowering = optimised.lowering(cuts);
    if (lowering.structure != recorded.lowering.structure) {
      find_changed_literals(optimised.graph());
      // Cuts mean nothing in another graph. Without any, the steps can show where the difference is.
      if (cuts.empty()) repeat_steps(optimised.lay_out(cuts), optimised.keep_fp32(), recorded);
      refuse("its graph is another");
    }
    const Graph graph = optimised.lay_out(cuts);
    Draft draft = repeat_steps(graph, optimised.keep_fp32(), recorded);
    arrange_weights(graph, draft);
    Variant variant{.program = std::move(draft.program), .lowering = lowering};
    pool_.add(graph, draft.operands, variant);
    return variant;
  }

  void check_ports(const char* side, const Graph& graph, const std::vector<Port>& ports,
                   const std::string& recorded) const {
    std::vector<ValueId> values;
    for (const Port& port : ports) values.push_back(port.value);
    const std::string found = describe_ports(graph.types_of(values));
    if (found == recorded) return;
    refuse(fmt::format("its {} are {}, and not {}", side, found.empty() ? "none" : found,
                       recorded.empty() ? "none" : recorded));
  }

  Draft repeat_steps(const Graph& graph, const NodeFilter& keep_fp32, const Recipe::Variant& recorded) const {
    const std::vector<Group> groups =
        groups_to_measure(graph, options_.precision == Precision::TF32, keep_fp32, recipe_.sm);
    std::map<StepSource, const Group*> by_source;
    for (const Group& group : groups) by_source.emplace(source_of(group), &group);
    Draft draft;
    for (const Recipe::Step& step : recorded.steps) {
      const auto found = by_source.find(step.source);
      if (found == by_source.end()) refuse_step(step, draft.operands.size(), "has changed");
      const Group& group = *found->second;
      const Candidate& candidate = step.choice.candidate;
      if (candidate.backend == BackendId::Native &&
          std::ranges::count(native::offer(group.task, recipe_.sm), candidate) == 0) {
        refuse_step(step, draft.operands.size(), "has a kernel that this smelt lacks");
      }
      draft.program.steps.push_back({.task = group.task, .choice = step.choice});
      draft.program.steps.back().addresses.resize(group.operands.size());
      draft.operands.push_back(group.operands);
    }
    return draft;
  }

  void find_changed_literals(const Graph& optimised) {
    std::set<std::string> weights;
    for (const Value& value : optimised.values) {
      if (value.trained) weights.insert(value.trained->initialiser);
    }
    for (const auto& [name, before] : recipe_.notes.literals) {
      const auto now = literals_.find(name);
      if (now != literals_.end() && now->second != before && !weights.contains(name)) changed_literals_.push_back(name);
    }
  }

  [[noreturn]] void refuse_step(const Recipe::Step& step, size_t index, const char* what) const {
    const std::string origin = step.origins.empty() ? "" : fmt::format(", from node {}", quote(step.origins[0].name));
    refuse(fmt::format("step {} ({}{}) {}", index, step.summary, origin, what));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    constexpr size_t kMostListed = 8;
    std::vector<std::string> lines{fmt::format("this model does not fit the compiled {}: {}", recipe_.name, cause)};
    std::vector<std::string> flags;
    for (const std::string& name : changed_literals_) {
      flags.insert(flags.end(), {"--trainable", name});
      if (lines.size() > kMostListed) continue;
      lines.push_back(fmt::format("the number {} was {}, and is now {}", quote(name), recipe_.notes.literals.at(name),
                                  literals_.at(name)));
    }
    if (!flags.empty()) {
      lines.push_back("such numbers are part of the code; to keep them among the weights, compile once more with " +
                      shell_command(flags));
    } else if (recipe_.smelt_version != version()) {
      lines.push_back(fmt::format("it was compiled by smelt {}; refit with that version, or compile this model",
                                  recipe_.smelt_version));
    } else {
      lines.emplace_back("refit replaces weights and nothing else; for any other change, compile this model");
    }
    throw InputError("{}", join(lines, "\n"));
  }

  const Recipe& recipe_;
  const std::map<std::string, std::string>& literals_;
  const CompileOptions& options_;
  std::vector<std::string> changed_literals_;
  WeightPool pool_;
  std::vector<Variant> variants_;
};

}  // namespace

std::string refit(const Recipe& recipe, std::vector<VariantGraph> graphs,
                  const std::map<std::string, std::string>& literals, const CompileOptions& options) {
  return Refitter(recipe, literals, options).run(std::move(graphs));
}

}  // namespace smelt
