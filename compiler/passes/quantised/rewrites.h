#pragma once

#include "compiler/passes/quantised/operand.h"

namespace smelt {

/// Whether a zero point is a constant of zeros. It must then stay so.
bool pin_if_zero(const Value& zero);

// Each gets a product, whose second operand `w` is a quantised weight, and gives nothing where it does not apply.

/// The product's result, from a product of the two operands' codes.
std::optional<ValueId> multiply_codes(Graph& graph, const Node& node, const QuantisedOperand& x,
                                      const QuantisedOperand& w);

/// Its second operand, as a PackedMatrix.
std::optional<ValueId> pack_matrix(Graph& graph, const Node& node, const QuantisedOperand& w);

}  // namespace smelt
