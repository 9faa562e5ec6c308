#pragma once

#include "compiler/import/node_context.h"

namespace smelt::importer {

/// NumPy's matmul: a vector counts as a row or a column, and batch axes broadcast. The type defaults to that of `a`.
ValueId multiply_matrices(Graph& graph, ValueId a, ValueId b, std::optional<DType> type = {});

/// NumPy's einsum, as transposes and matrix products from left to right.
ValueId einsum(Graph& graph, std::string_view equation, const std::vector<ValueId>& operands);

}  // namespace smelt::importer
