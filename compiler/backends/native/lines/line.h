// What the families share that work along one axis of a tensor.
#pragma once

#include "compiler/backends/native/kernel_writer.h"

namespace smelt::native {

/// The index of the element at the variable `position` in the line with the number in the variable "line".
inline Index on_line(KernelWriter& writer, Shape shape, int64_t axis, const std::string& position) {
  shape[axis] = 1;
  Index index = writer.unflatten(writer.variable("line"), shape);
  index[axis] = writer.variable(position);
  return index;
}

}  // namespace smelt::native
