#pragma once

#include "compiler/ir/program/variant.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/lower/groups.h"
#include "compiler/plan/options.h"

namespace smelt {

/// A graph that has been through every pass but those that give it layouts, and may still be cut into pieces.
class OptimisedGraph {
 public:
  using Pipeline = std::vector<Pass> (*)(const Graph&, const PipelineOptions&);

  OptimisedGraph(Graph imported, Strategy strategy, const CompileOptions& options, Pipeline passes_for = pipeline);

  const Graph& graph() const { return graph_; }
  const NodeFilter& keep_fp32() const { return keep_fp32_; }
  const std::vector<Pass>& layout_passes() const { return layout_passes_; }

  Graph lay_out(const std::vector<Cut>& cuts) const;
  /// What `lay_out` depends on.
  Lowering lowering(const std::vector<Cut>& cuts) const;

 private:
  Strategy strategy_;
  NodeFilter keep_fp32_;
  std::vector<Pass> layout_passes_;
  Graph graph_;
};

StepSource source_of(const Group& group);

}  // namespace smelt
