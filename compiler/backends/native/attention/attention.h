#pragma once

#include "compiler/backends/native/kernel_writer.h"

namespace smelt::native {

/// Statements that turn `score`, a bare product, into its logit. `terms` spell its element of each term. They are
/// exact, as is all that the writer spells afterwards.
std::string compute_logit(KernelWriter& writer, const std::string& score, const std::vector<std::string>& terms);

/// The elements of a row of an Attention's operand that one aligned access can take.
int64_t row_lanes(const Task& task, ValueId operand);

}  // namespace smelt::native
