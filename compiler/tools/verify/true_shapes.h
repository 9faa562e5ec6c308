#pragma once

#include "compiler/import/import.h"
#include "compiler/ir/reference/run_program.h"

/// A program with bounded dimensions or state is checked against the model as imported for fixed shapes.
namespace smelt {

/// The options without bounds and state.
ImportOptions without_lengths(ImportOptions options);

/// The input shapes to check a program at where there is no data: at its bounds, in between, and as short as they may
/// be.
std::vector<std::map<std::string, Shape>> shapes_to_check(const Program& program);

/// What a program's kLengthsInput holds for the inputs of `graph`.
Tensor lengths_of(const Graph& graph, const Program& program, const std::vector<Tensor>& inputs);

/// Runs a program on the inputs of `graph`, and gives the outputs of `graph`.
std::vector<Tensor> run_as(const Graph& graph, const Program& program, const std::vector<Tensor>& inputs,
                           const reference::RunOptions& options);

}  // namespace smelt
