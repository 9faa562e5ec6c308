#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/expr_builder.h"
#include "compiler/ir/program/task.h"

/// Where a kernel takes division, Exp, Sigmoid, Tanh and Erf from kernels/device/fast_math.cuh.
namespace smelt::native {

/// Whether the errors of those forms vanish in the rounding of the task's results. The results must have 16 bits or
/// be the codes that an 8-bit product gives, and no approximate value may reach a step or the edge of a domain, as in
/// `floor(a / b)` or `sqrt(1 - a / b)`.
bool hides_fast_math(const Task& task);

/// As `spell`, for an instruction that has a fast form.
std::optional<std::string> spell_fast(const ExprBuilder& builder, const Instr& instr,
                                      const std::vector<std::string>& args);

}  // namespace smelt::native
