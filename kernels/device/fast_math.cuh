// Cheaper forms of some f32 functions, for steps that round their result to 16 bits. They keep infinities and NaN as
// the exact ones do. compiler/backends/native/fast_math.h says where they are used.
#pragma once

#include "kernels/device/common.cuh"

namespace smelt {
namespace fast {

constexpr f32 kLog2E = 1.44269504f;

// Each is within two units in the last place. The `flushed` ones take and give 0 for anything subnormal.
#ifdef __CUDACC__
SMELT_DEVICE f32 exp2(f32 x) {
  asm("ex2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

SMELT_DEVICE f32 flushed_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SMELT_DEVICE f32 flushed_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SMELT_DEVICE f32 div(f32 a, f32 b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#else
inline f32 flush(f32 x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
inline f32 exp2(f32 x) { return exp2f(x); }
inline f32 flushed_exp2(f32 x) { return flush(exp2f(x)); }
inline f32 flushed_reciprocal(f32 x) { return flush(1 / flush(x)); }
inline f32 div(f32 a, f32 b) { return a / b; }
#endif

SMELT_DEVICE f32 exp(f32 x) { return exp2(x * kLog2E); }
SMELT_DEVICE f32 sigmoid(f32 x) { return flushed_reciprocal(1 + flushed_exp2(x * -kLog2E)); }

/// Near 0 the difference would cancel, and x itself is closer. The relative error is below 4e-5.
SMELT_DEVICE f32 tanh(f32 x) {
  const f32 far = 1 - 2 * flushed_reciprocal(1 + flushed_exp2(x * (2 * kLog2E)));
  return fabsf(x) < 0.009f ? x : far;
}

/// Only for use as `erf(x) + 1`, which is then within 7e-5 of its value, or within 2e-7. The polynomial is a minimax
/// fit of log2(erfc(t)), and falls without bound.
SMELT_DEVICE f32 erf(f32 x) {
  const f32 t = fabsf(x);
  const f32 slope = (((-0.002482403f * t + 0.027539856f) * t - 0.14569936f) * t - 0.92008035f) * t - 1.6276525f;
  return copysignf(1 - flushed_exp2(slope * t), x);
}

}  // namespace fast
}  // namespace smelt
