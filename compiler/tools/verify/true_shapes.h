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

/// A graph with fixed input shapes, as its caller sees it: without lengths, a seed or a report. The seed is 0, and an
/// output that is measured has its bound.
Graph without_hidden_ports(Graph graph);

/// The caller's outputs of such a graph, which still has those ports, in their true shapes.
std::vector<Tensor> evaluate_in_true_shapes(const Graph& graph, std::vector<Tensor> inputs);

/// Runs a program on the inputs of `graph`, and gives the outputs of `graph`.
std::vector<Tensor> run_as(const Graph& graph, const Program& program, const std::vector<Tensor>& inputs,
                           const reference::RunOptions& options);

}  // namespace smelt
