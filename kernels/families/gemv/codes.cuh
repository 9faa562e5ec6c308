// Products of floats with weights of 4 or 8 bits, in two instructions for each.
//
// A word's low 24 bits, read as a float, are their own value times 2^-149. So a code needs no conversion: a mask leaves
// it where it lies, and the float that it meets was scaled to make up for its place.
#pragma once

#include "kernels/device/tile.cuh"

namespace smelt {

/// A weight is `(code - zero) * scale`, with these the same throughout a chunk.
struct CodeBlock {
  f32 scale;
  u32 zero;
};

/// For a chunk of `Lanes` codes.
template <int Lanes>
class Codes {
 public:
  /// Scales the floats, and gives their sum.
  SMELT_DEVICE static f32 prepare(f32 (&x)[Lanes]) {
    f32 total = 0;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      total += x[lane];
      x[lane] *= power_of_two(kLift - bit_of(lane) % 24);
    }
    return total;
  }

  SMELT_DEVICE static f32 dot(const Words& codes, CodeBlock block, const f32 (&x)[Lanes], f32 total) {
    f32 sum = 0;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      const u32 word = codes[lane * kBits / 32] >> bit_of(lane) / 24 * 24;
      sum = multiply_add(float_of_bits(word & ((1U << kBits) - 1) << bit_of(lane) % 24), x[lane], sum);
    }
    return (sum * power_of_two(149 - kLift) - static_cast<f32>(block.zero) * total) * block.scale;
  }

 private:
  static constexpr int kBits = 8 * kChunkBytes / Lanes;
  /// Floats from 2^-51 to 2^53 then keep all their precision.
  static constexpr int kLift = 74;

  SMELT_DEVICE static int bit_of(int lane) { return lane * kBits % 32; }
  SMELT_DEVICE static f32 power_of_two(int exponent) { return float_of_bits((127 + exponent) << 23); }

  /// No compiler flag can make this one flush the code to zero.
  SMELT_DEVICE static f32 multiply_add(f32 code, f32 x, f32 sum) {
#ifdef __CUDACC__
    asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(sum) : "f"(code), "f"(x));
    return sum;
#else
    return static_cast<f32>(f64{code} * x + sum);
#endif
  }
};

}  // namespace smelt
