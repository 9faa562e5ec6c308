#pragma once

#include "compiler/ir/program/program.h"

namespace smelt {

/// For each step, the laid-out graph's value behind each operand of its task.
using StepOperands = std::vector<std::vector<ValueId>>;

/// Packs the activations and workspaces of the program's steps, in their present order, into one arena, and gives
/// every operand but the weights its address. A result takes the place of an input that dies in the same step, where
/// the step's candidate allows it.
void allocate_arena(const Graph& graph, const StepOperands& operands, Program& program);

/// Lays each constant out as the steps read it, once per layout, and gives the weight operands their addresses. A
/// matrix that is tied to an embedding shares the table's bytes.
void allocate_weights(const Graph& graph, const StepOperands& operands, Program& program);

/// Fills in `after` from the addresses, and checks the result by other means.
void add_dependencies(Program& program);

}  // namespace smelt
