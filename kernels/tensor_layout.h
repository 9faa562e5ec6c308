// What a tensor map is made from. It tells TMA how a tensor lies, and which part one copy moves.
#pragma once

#include <cstdint>

namespace smelt {

/// Axes go from the innermost outwards. A copy moves rows of 32, 64 or 128 bytes into a tile of device/tile.cuh, and
/// gives zeros for what lies outside the tensor.
struct TensorLayout {
  int operand = 0;
  int element_bytes = 2;  ///< 4 means floats that are rounded to TF32 on their way.
  int rank = 2;
  uint64_t extents[5] = {};
  uint64_t strides[4] = {};  ///< In bytes, from the second axis on.
  uint32_t box[5] = {};      ///< What one copy takes of each axis; with windows, channels and a count of windows.

  /// im2col mode: the axes are channels, space and batch, and a copy takes one tap of consecutive windows of a
  /// convolution.
  bool has_windows = false;
  uint32_t steps[5] = {1, 1, 1, 1, 1};  ///< From one window to the next.
  int first[3] = {};                    ///< Where the first window starts, per spatial axis.
  int last[3] = {};                     ///< Where the last one may start, counted from the axis's last element.

  int row_bytes() const { return static_cast<int>(box[0]) * element_bytes; }
};

}  // namespace smelt
