#include "compiler/tools/refit/rerun_passes.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/passes/released_passes.h"
#include "compiler/plan/lower/extract.h"
#include "compiler/plan/optimised_graph.h"
#include "compiler/plan/selection.h"
#include "compiler/support/version.h"
#include "compiler/tools/refit/misfit.h"
#include "compiler/tools/refit/released_layouts.h"
#include "compiler/tools/refit/weight_block.h"

namespace smelt {
namespace {

/// For each recorded step, the group that it runs, if that was found.
using Matches = std::vector<std::optional<Group>>;

/// Finds the steps by their nodes' positions, in a graph that is laid out as theirs was.
Matches match_by_position(const Graph& graph, const std::vector<Compiled::Step>& steps) {
  const Uses uses(graph);
  const auto exists = [&](int node) { return node >= 0 && node < std::ssize(graph.nodes); };
  Matches matches;
  for (const Compiled::Step& step : steps) {
    std::optional<Group>& match = matches.emplace_back();
    const std::vector<int>& nodes = step.source.nodes;
    if (nodes.empty() || !std::ranges::all_of(nodes, exists)) continue;
    Group group = extract_group(graph, uses, nodes, false);
    group.task.allow_tf32 = source_of(group) != step.source;
    if (source_of(group) == step.source) match = std::move(group);
  }
  return matches;
}

/// Finds the steps by their tasks and ONNX nodes, in a graph that other passes made. Steps that are alike in both, as
/// those of an unrolled loop are, go in order.
Matches match_by_origin(const Graph& graph, const std::vector<Compiled::Step>& steps, bool allow_tf32,
                        const NodeFilter& keep_fp32, int sm) {
  const auto identity = [](const std::string& task, const std::vector<Origin>& origins) {
    std::set<std::string> names;
    for (const Origin& origin : origins) names.insert(origin.name);
    return std::pair(task, names);
  };
  std::map<std::pair<std::string, std::set<std::string>>, std::pair<std::map<int, Group>, std::map<int, size_t>>> alike;
  for (Group& group : groups_to_measure(graph, allow_tf32, keep_fp32, GpuModel::typical(sm))) {
    const int last = group.nodes.back();
    group.task.allow_tf32 = allow_tf32 && !keep_fp32.matches(group.origins);
    auto& groups = alike[identity(source_of(group).task, group.origins)].first;
    groups.emplace(last, std::move(group));
  }
  for (size_t index = 0; index < steps.size(); ++index) {
    const StepSource& source = steps[index].source;
    if (!source.nodes.empty())
      alike[identity(source.task, steps[index].origins)].second.emplace(source.nodes.back(), index);
  }
  Matches matches(steps.size());
  for (auto& [key, both] : alike) {
    auto& [groups, recorded] = both;
    if (groups.size() != recorded.size()) continue;
    auto group = groups.begin();
    for (const auto& [last, index] : recorded) matches[index] = std::move(group++->second);
  }
  return matches;
}

class Refitter {
 public:
  Refitter(const Compiled& compiled, const std::map<std::string, std::string>& literals, const CompileOptions& options)
      : compiled_(compiled), literals_(literals), options_(options), block_(compiled.weight_bytes) {}

  Tensor run(std::vector<VariantGraph> graphs) {
    if (graphs.size() != compiled_.variants.size()) refuse("the manifest's flags do not give its variants");
    for (size_t index = 0; index < graphs.size(); ++index)
      repeat(std::move(graphs[index].graph), compiled_.variants[index]);
    if (!block_.is_full()) refuse("its weights would be laid out in another way");
    return block_.bytes();
  }

 private:
  void repeat(Graph imported, const Compiled::Variant& recorded) {
    check_ports("inputs", imported, imported.inputs, recorded.inputs);
    check_ports("outputs", imported, imported.outputs, recorded.outputs);
    const std::vector<Cut>& cuts = recorded.lowering.cuts;
    const OptimisedGraph optimised(std::move(imported), recorded.lowering.strategy, options_,
                                   compiled_.smelt_version.starts_with("0.1.") ? pipeline_of_first_release : pipeline);
    const bool is_same_graph = optimised.lowering(cuts).structure == recorded.lowering.structure;
    if (!is_same_graph) find_changed_literals(optimised.graph());
    // Cuts mean nothing in another graph. Without any, the steps can show where the difference is.
    if (!is_same_graph && !cuts.empty()) refuse("its graph is another");
    const Graph graph = optimised.lay_out(cuts);

    Matches matches = match_by_position(graph, recorded.steps);
    const bool other_passes = compiled_.smelt_version != version() && changed_literals_.empty() &&
                              (!is_same_graph || !std::ranges::all_of(matches, &std::optional<Group>::has_value));
    if (other_passes)
      matches = match_by_origin(graph, recorded.steps, options_.precision == Precision::TF32, optimised.keep_fp32(),
                                compiled_.sm);
    std::set<int> covered;
    for (size_t index = 0; index < matches.size(); ++index) {
      if (!matches[index]) refuse_step(recorded.steps[index], index, "has changed");
      covered.insert(matches[index]->nodes.begin(), matches[index]->nodes.end());
    }
    const auto runs = [&](const Node& node) { return must_run(graph, node); };
    if ((!is_same_graph && !other_passes) || std::ranges::count_if(graph.nodes, runs) != std::ssize(covered))
      refuse("its graph is another");
    for (size_t index = 0; index < matches.size(); ++index)
      place_weights(graph, *matches[index], recorded.steps[index], index);
  }

  void place_weights(const Graph& graph, const Group& group, const Compiled::Step& step, size_t index) {
    for (const Compiled::Weight& weight : step.weights) {
      if (weight.operand >= group.operands.size() || !graph[group.operands[weight.operand]].constant)
        refuse_step(step, index, "has changed");
      const auto strides =
          weight.strides ? weight.strides : strides_in_first_release(group.task, step.candidate, weight.operand);
      if (!strides) refuse_step(step, index, "has a kernel that this smelt lacks");
      switch (block_.place(*graph[group.operands[weight.operand]].constant, *strides, weight.offset)) {
        case WeightBlock::Outcome::Placed: break;
        case WeightBlock::Outcome::NoRoom:
          refuse_step(step, index, "has no room for its weights, so the manifest is damaged");
        case WeightBlock::Outcome::Differs: refuse_step(step, index, "no longer shares its weights with another step");
      }
    }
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

  void find_changed_literals(const Graph& optimised) {
    std::set<std::string> weights;
    for (const Value& value : optimised.values) {
      if (value.trained) weights.insert(value.trained->initialiser);
    }
    for (const auto& [name, before] : compiled_.notes.literals) {
      const auto now = literals_.find(name);
      if (now != literals_.end() && now->second != before && !weights.contains(name)) changed_literals_.insert(*now);
    }
  }

  [[noreturn]] void refuse_step(const Compiled::Step& step, size_t index, const char* what) const {
    refuse(fmt::format("{} {}", describe_step(step, index), what));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    if (compiled_.smelt_version == version()) refuse_misfit(compiled_, cause, changed_literals_);
    refuse_misfit(compiled_, cause, changed_literals_,
                  fmt::format("it was compiled by smelt {}; refit with that version, or compile this model",
                              compiled_.smelt_version));
  }

  const Compiled& compiled_;
  const std::map<std::string, std::string>& literals_;
  const CompileOptions& options_;
  std::map<std::string, std::string> changed_literals_;
  WeightBlock block_;
};

}  // namespace

Tensor rerun_passes(const Compiled& compiled, std::vector<VariantGraph> graphs,
                    const std::map<std::string, std::string>& literals, const CompileOptions& options) {
  return Refitter(compiled, literals, options).run(std::move(graphs));
}

}  // namespace smelt
