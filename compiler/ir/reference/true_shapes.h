#pragma once

#include "compiler/ir/lengths.h"
#include "compiler/ir/reference/run_program.h"

/// Bounded dimensions and state, on the CPU.
namespace smelt::reference {

/// A formula at each row of `points`, which is I64 and has a column for each dimension.
Tensor evaluate_formula(const Lengths::Formula& formula, const Tensor& points);
int64_t evaluate_formula(const Lengths::Formula& formula, const Dims& lengths);
Shape true_shape(const Lengths::TrueShape& shape, const Dims& lengths);

/// The length of each dimension, given the true shape of each input and state. Throws InputError where one is past its
/// bound, where they contradict each other, or where a condition fails.
Dims solve_lengths(const Program& program, const std::vector<Shape>& shapes);

/// Bools in a value's shape: whether each element is within its limits, given the contents of their sources.
Tensor mask_of_limits(const Graph& graph, const Value& value, const std::function<Tensor(ValueId)>& contents);
/// The elements of `top` where `mask` holds, and else those of `base`.
Tensor overlay(const Tensor& base, const Tensor& top, const Tensor& mask);

/// Cuts the caller's outputs to what the report, the last of them, says, and drops that. Throws InputError where it
/// names a check.
void apply_report(const Lengths& rules, std::vector<Tensor>& outputs);

/// As `run_program`, with inputs, states and results in their true shapes and no `kLengthsInput`. What lies past a true
/// shape starts as garbage, and it is an InternalError if that changes in a caller's output.
std::vector<Tensor> run_in_true_shapes(const Program& program, const std::vector<Tensor>& inputs,
                                       const RunOptions& options = {});

}  // namespace smelt::reference
