#pragma once

#include <functional>
#include <string_view>

#include "compiler/ir/program/options.h"
#include "compiler/ir/program/strategy.h"
#include "compiler/passes/node_filter.h"

namespace smelt {

struct PipelineOptions {
  Precision precision = Precision::TF32;
  Strategy strategy;
  NodeFilter keep_fp32;
};

struct Pass {
  std::string_view name;
  std::function<Graph(Graph)> run;
};

/// The type that the flag asks float values to be stored in, or none to keep the model's own.
std::optional<DType> storage_type(Precision precision);

/// The passes that take an imported graph to a laid-out one, in order. Some come more than once.
std::vector<Pass> pipeline(const Graph& graph, const PipelineOptions& options);

/// Runs passes, with the verifier after each.
Graph run_passes(Graph graph, const std::vector<Pass>& passes);

}  // namespace smelt
