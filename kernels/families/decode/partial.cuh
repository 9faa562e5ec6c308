// What a softmax over some of the keys leaves for one query, and how such parts are merged.
#pragma once

#include "kernels/device/fast_math.cuh"
#include "kernels/device/scalar.cuh"

namespace smelt {

/// One column of a part. In memory, a query's part is its `kWidth` values, its largest logit and its weight.
template <typename Op>
struct PartialAttention {
  static constexpr int kFloats = Op::kWidth + 2;

  f32 largest = -infinity();
  f32 weight = 0;
  f32 value = 0;

  /// The weight of a logit, where the largest has 1.
  SMELT_DEVICE static f32 relative(f32 logit, f32 largest) {
    const f32 distance = logit - (largest == -infinity() ? 0 : largest);
    return sizeof(typename Op::T) == 2 ? fast::flushed_exp2(distance * fast::kLog2E) : exponential(distance);
  }

  /// With `kGuarded`, a NaN reaches the sum of the weights, but not the values.
  SMELT_DEVICE static f32 for_values(f32 factor) { return Op::kGuarded ? fmaxf(factor, 0) : factor; }

  /// Merges, in a fixed order, parts that lie `stride` floats apart.
  template <int Parts>
  SMELT_DEVICE static PartialAttention merge(const f32* parts, int stride, int column) {
    PartialAttention all;
#pragma unroll
    for (int i = 0; i < Parts; ++i) all.largest = fmaxf(all.largest, parts[i * stride + Op::kWidth]);
#pragma unroll
    for (int i = 0; i < Parts; ++i) {
      const f32* part = parts + i * stride;
      const f32 share = relative(part[Op::kWidth], all.largest);
      all.weight += share * part[Op::kWidth + 1];
      all.value += for_values(share) * part[column];
    }
    return all;
  }

  /// Calls put(place, number) for the floats of the part that fall to this column.
  template <typename Put>
  SMELT_DEVICE void write(int column, Put put) const {
    put(column, value);
    if (column < 2) put(Op::kWidth + column, column == 0 ? largest : weight);
  }

  /// The result, once all keys are in.
  SMELT_DEVICE f32 attended() const {
    if (Op::kGuarded && !(weight > 0)) return value * 0;
    return sizeof(typename Op::T) == 2 ? value * fast::flushed_reciprocal(weight) : value / weight;
  }
};

}  // namespace smelt
