#pragma once

#include <functional>

#include "compiler/ir/graph.h"
#include "compiler/ir/scalar.h"

namespace smelt {

/// A formula of the lengths in another expression, which gets each dimension's length, an I32, from `read`.
Scalar length_in(ExprBuilder& builder, const Expr& formula, const std::function<Scalar(int64_t dimension)>& read);

/// A Bool over a value's shape: whether an element is within all its limits. It loads kLengthsInput as its input 0.
Expr within_limits(const Value& value, int64_t dimension_count);

}  // namespace smelt
