#pragma once

#include "runtime/executable/npy.h"

namespace smelt::runtime {

/// Gives an array of floats another float type, rounding to nearest even. With any other type it does nothing.
void convert_floats(Array& array, ElementType type);

}  // namespace smelt::runtime
