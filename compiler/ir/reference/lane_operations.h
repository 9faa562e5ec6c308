#pragma once

#include <vector>

#include "compiler/ir/expr.h"
#include "compiler/ir/tensor.h"

namespace smelt::reference {

/// Runs any instruction but a Constant, Coord or Load at `count` positions at once. `registers` holds a vector for
/// each instruction of `expr`, in the lane of its type.
void run_instruction(const Expr& expr, int id, std::vector<Tensor>& registers, int64_t count);

}  // namespace smelt::reference
