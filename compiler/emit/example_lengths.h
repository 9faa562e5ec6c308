#pragma once

#include "compiler/ir/lengths.h"

namespace smelt {

/// Lengths to time and check a program at, where the user gives none: the bounds if they meet the conditions. Otherwise
/// the nearest that do of those with one dimension shortened, or all by as much. Failing that, the bounds again.
Dims example_lengths(const Lengths& lengths);

}  // namespace smelt
