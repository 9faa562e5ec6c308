#pragma once

#include "compiler/ir/shape.h"

namespace smelt {

/// Whether a reduction has too few results to occupy a GPU. Its last axis then makes a first stage.
bool is_staged_by_axis(const Shape& shape, const Dims& axes);

}  // namespace smelt
