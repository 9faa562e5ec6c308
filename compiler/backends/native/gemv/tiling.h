#pragma once

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/gemv/layer.h"

namespace smelt::native::gemv {

/// How the threads share out a layer; kernels/families/gemv.cuh draws it. The knobs:
///
///   team       threads that share K: a power of two up to 32, or else the whole block
///   turns      chunks of a column that a thread has in flight
///   columns    that a team has in flight
///   passes     times that it takes so many columns; by default 1
///   prefetch   whether the weights that follow the first in flight are prefetched to L2 before the wait
///   crowded    1: packed weights make do with the registers of others, so twice the blocks are resident
struct Tiling {
  Tiling(const Layer& layer, const Knobs& knobs);

  int64_t team;
  int64_t turns;
  int64_t columns;
  int64_t passes;
  bool prefetches;
  int64_t threads;
  int64_t stages;
  int64_t slots;  ///< The columns of a block.
  int64_t blocks;
  int64_t resident;  ///< The blocks that a multiprocessor must have room for.
  int64_t shared_bytes;
};

/// The best guess comes first.
std::vector<Knobs> tilings_of(const Layer& layer, const GpuModel& gpu);

}  // namespace smelt::native::gemv
