#pragma once

#include <functional>

#include "compiler/ir/program/variant.h"
#include "compiler/plan/lower/allocate.h"
#include "compiler/plan/options.h"

namespace smelt {

/// Everything between import and emit: passes, lowering, tuning, selection and memory planning.
/// It uses the GPU only in child processes, and writes its progress to standard error.
Program compile_graph(Graph graph, const CompileOptions& options);

/// Sees a variant's laid-out graph, and the values in it that are each step's operands.
using OperandObserver = std::function<void(size_t variant, const Graph&, const StepOperands&)>;

/// Compiles each graph just as it would be alone, and then has them share their weights.
std::vector<Variant> compile_variants(std::vector<VariantGraph> graphs, const CompileOptions& options,
                                      const OperandObserver& observer = {});

}  // namespace smelt
