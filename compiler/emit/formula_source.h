#pragma once

#include <string>

#include "compiler/ir/lengths.h"

namespace smelt {

/// The body of a C++ function that gives a formula's value from `const int64_t* lengths`. It uses
/// runtime/lengths/arithmetic.h.
std::string formula_source(const Lengths::Formula& formula);

}  // namespace smelt
