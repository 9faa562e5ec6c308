// Boxes, and the table of which overlap among the first `Op::kHead` of a line.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

struct alignas(16) Box {
  f32 top, left, bottom, right;

  template <typename Op>
  SMELT_DEVICE static Box read(const Op& op, int line, int at) {
    const auto boxes = op.boxes();
    const auto side = [&](int which) { return widen(boxes(line, at, which)); };
    return {side(0), side(1), side(2), side(3)};
  }

  SMELT_DEVICE f32 area() const { return (bottom - top) * (right - left); }

  SMELT_DEVICE bool overlaps(const Box& other, f32 threshold) const {
    const f32 height = minimum(bottom, other.bottom) - maximum(top, other.top);
    const f32 width = minimum(right, other.right) - maximum(left, other.left);
    const f32 shared = height * width;
    return height > 0 && width > 0 && shared / (area() + other.area() - shared) > threshold;
  }
};

template <typename Op>
SMELT_DEVICE int box_count(const Op& op, int line) {
  return minimum<int>(op.counts()(line), Op::kLength);
}

/// Bit b says whether box `32 * word + b` comes before box `at` and overlaps it. Words past that box are not stored.
template <typename Op>
SMELT_DEVICE u32& overlap_word(const Op& op, int line, int at, int word) {
  return static_cast<u32*>(op.workspace)[(i64{line} * (Op::kHead / 32) + word) * Op::kHead + at];
}

/// Such a word. `earlier` gives its boxes.
template <typename Earlier>
SMELT_DEVICE u32 find_overlaps(const Box& own, int at, int word, f32 threshold, Earlier earlier) {
  u32 bits = 0;
  for (int bit = 0; bit < 32 && 32 * word + bit < at; ++bit)
    bits |= static_cast<u32>(earlier(32 * word + bit).overlaps(own, threshold)) << bit;
  return bits;
}

}  // namespace smelt
