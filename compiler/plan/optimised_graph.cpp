#include "compiler/plan/optimised_graph.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/ir/print.h"
#include "compiler/support/hash.h"

namespace smelt {

OptimisedGraph::OptimisedGraph(Graph imported, Strategy strategy, const CompileOptions& options, Pipeline passes_for)
    : strategy_(strategy), keep_fp32_(options.keep_fp32, imported) {
  const std::vector<Pass> passes = passes_for(imported, {options.precision, strategy, keep_fp32_});
  const auto first_of_layout = std::ranges::find(passes, "separate-concat-inputs", &Pass::name);
  layout_passes_.assign(first_of_layout, passes.end());
  graph_ = split_oversized(run_passes(std::move(imported), {passes.begin(), first_of_layout}));
}

Graph OptimisedGraph::lay_out(const std::vector<Cut>& cuts) const {
  return run_passes(split_graph(graph_, cuts), layout_passes_);
}

Lowering OptimisedGraph::lowering(const std::vector<Cut>& cuts) const {
  Graph bare = prune(graph_);
  std::string text = fmt::format("{}\n", strategy_.channels_last);
  for (const Cut& cut : cuts)
    text += fmt::format("{} {} {} {}\n", cut.first, cut.end, cut.batch_pieces, cut.space_pieces);
  for (Value& value : bare.values) {
    if (value.constant) text += print_type(value) + "\n";
    value.constant.reset();
  }
  return {strategy_, cuts, fingerprint(text + print(bare))};
}

StepSource source_of(const Group& group) { return {group.nodes, fingerprint(group.task.signature()).substr(0, 16)}; }

}  // namespace smelt
