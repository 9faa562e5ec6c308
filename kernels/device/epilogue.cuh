// How every tensor-core kernel finishes and stores its results, in runs of eight adjacent elements.
#pragma once

#include "kernels/device/common.cuh"

namespace smelt {

/// For each of a thread's `Count` runs, `locate(slot, visit)` calls `visit(exists, position...)`. A run that does not
/// exist gets a position that does, so that reading needs no branch. `compute(slot, x, position...)` fills the run, and
/// `op.store(x, position...)` stores it.
///
/// All reads of a batch come before its stores, which might alias them, so that they can be in flight together.
template <int Count, int Batch = Count, typename Op, typename Locate, typename Compute>
SMELT_DEVICE void store_runs(const Op& op, Locate locate, Compute compute) {
  f32 runs[Count][8];
#pragma unroll
  for (int first = 0; first < Count; first += Batch) {
#pragma unroll
    for (int slot = first; slot < first + Batch && slot < Count; ++slot) {
      locate(slot, [&](bool /*exists*/, auto... position) { compute(slot, runs[slot], position...); });
    }
#pragma unroll
    for (int slot = first; slot < first + Batch && slot < Count; ++slot) {
      locate(slot, [&](bool exists, auto... position) {
        if (exists) op.store(runs[slot], position...);
      });
    }
  }
}

}  // namespace smelt
