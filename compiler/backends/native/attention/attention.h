#pragma once

#include "compiler/backends/native/kernel_writer.h"

namespace smelt::native {

/// "batch", "head", "row" and "column".
KernelWriter::Variables result_axes(const Task& task);

/// For a writer over those axes: gives the Op `store(attended, batch, head, row, column)`, with the epilogue.
void define_element_store(KernelWriter& writer);

/// Gives the Op the sizes and tensors of the task's Attention. Returns the names of the terms. One that a Map of the
/// task gives has no tensor.
std::vector<std::string> describe_attention(KernelWriter& writer);

/// For such a term, gives the Op `name(batch, head, query, run)`: its elements for a run of so many keys.
void define_computed_term(KernelWriter& writer, const std::string& name, ValueId term, int64_t keys);

/// Statements that return the logit of `score`, a bare product. `terms` spell its element of each term. They are exact,
/// as is all that the writer spells afterwards.
std::string returning_logit(KernelWriter& writer, const std::vector<std::string>& terms);

/// The elements of a row of an Attention's operand that one aligned access can take.
int64_t row_lanes(const Task& task, ValueId operand);

}  // namespace smelt::native
