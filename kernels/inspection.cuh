// How the tuner looks at buffers without copying them to the host. Each block writes its own part of the report.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// Shows whether a candidate changed an input. Reading a large buffer with it also empties the cache.
template <int Blocks, int Threads>
SMELT_DEVICE void checksum(const u64* words, i64 count, void* report) {
  Sum<u64> sum[1];
#pragma unroll 4
  for (i64 i = block_in_grid() * Threads + thread_in_block(); i < count; i += i64{Blocks} * Threads) {
    sum[0].merge({words[i] * (2 * i + 1)});
  }
  Team<Threads, 1, Threads>::merge(sum);
  if (thread_in_block() == 0) static_cast<u64*>(report)[block_in_grid()] = sum[0].value;
}

template <typename T>
SMELT_DEVICE auto number_of(T element) {
  return widen(element);
}
SMELT_DEVICE f32 number_of(e4m3 element) { return decode(element); }
SMELT_DEVICE f32 number_of(e5m2 element) { return decode(element); }

/// Compares a candidate's output with the plain kernel's. A block reports the sums of squared errors and of squared
/// expectations, the elements that no tolerance excuses, and the most by which an error exceeds the tolerance.
/// Integers may differ by the tolerance, and each that does counts as a squared error of 1.
template <int Blocks, int Threads, typename T>
SMELT_DEVICE void compare(const T* actual, const T* expected, f64 tolerance, i64 count, void* report) {
  Sum<f64> sums[3];
  Max<f64> worst[1];
  for (i64 i = block_in_grid() * Threads + thread_in_block(); i < count; i += i64{Blocks} * Threads) {
    if constexpr (kIsFloat<decltype(number_of(T()))>) {
      const f64 a = number_of(actual[i]), b = number_of(expected[i]);
      if (fabs(a) < infinity() && fabs(b) < infinity()) {
        sums[0].merge({(a - b) * (a - b)});
        sums[1].merge({b * b});
        worst[0].merge({fabs(a - b) - tolerance * fabs(b)});
      } else if (a != b && (a == a || b == b)) {
        sums[2].merge({1});
      }
    } else if (actual[i] != expected[i]) {
      const bool is_near = sizeof(T) == 1 && fabs(static_cast<f64>(actual[i]) - expected[i]) <= tolerance;
      sums[0].merge({is_near ? 1.0 : 0.0});
      sums[2].merge({is_near ? 0.0 : 1.0});
    }
  }
  Team<Threads, 1, Threads>::merge(sums);
  Team<Threads, 1, Threads>::merge(worst);
  const int thread = thread_in_block();
  if (thread < 4)
    static_cast<f64*>(report)[4 * block_in_grid() + thread] = thread < 3 ? sums[thread].value : worst[0].value;
}

}  // namespace smelt
