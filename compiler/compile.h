#pragma once

#include "compiler/ir/program/variant.h"
#include "compiler/plan/options.h"

namespace smelt {

/// Everything between import and emit: passes, lowering, tuning, selection and memory planning.
/// It uses the GPU only in child processes, and writes its progress to standard error.
Program compile_graph(Graph graph, const CompileOptions& options);

/// Compiles each graph just as it would be alone, and then has them share their weights.
std::vector<Variant> compile_variants(std::vector<VariantGraph> graphs, const CompileOptions& options);

}  // namespace smelt
