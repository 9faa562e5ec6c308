// Filling shared memory with runs of eight 16-bit elements, which is what a row of `load_matrices` takes.
#pragma once

#include "fragments.cuh"

namespace smelt {

using Run = Vector<u32, 4>;

SMELT_DEVICE Run load_run(SharedAddress from) { return load_vector<4>(shared_pointer<u32>(from)); }
SMELT_DEVICE void store_run(SharedAddress to, Run run) { store_vector(shared_pointer<u32>(to), run); }

/// Calls visit(i) for i below `Count`, with the block's threads taking turns.
template <int Count, int Threads, typename Visit>
SMELT_DEVICE void share_out(Visit visit) {
  constexpr int kUnrolled = Count <= 12 * Threads ? 12 : 4;
#pragma unroll kUnrolled
  for (int first = 0; first < Count; first += Threads) {
    if (Count % Threads == 0 || first + thread_in_block() < Count) visit(first + thread_in_block());
  }
}

}  // namespace smelt
