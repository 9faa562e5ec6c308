#pragma once

#include <string>

#include "compiler/ir/tensor.h"

namespace smelt {

/// Floats agree where `|actual - expected| <= relative * |expected| + absolute * sqrt(count)`, in the L2 norm. So
/// `absolute` bounds the root mean square of the error.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

struct Comparison {
  bool agrees = false;
  double error = 0;     ///< Relative L2, over the finite elements; 0 where there are none.
  std::string summary;  ///< The error, or what differs and where, on one line.
};

/// Types and shapes must be equal, integers too, and NaN and each infinity must be in the same places.
Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

}  // namespace smelt
