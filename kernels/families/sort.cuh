// TopK and sorting, first launch. A block sorts a chunk of a line in shared memory, by a bitonic network.
#pragma once

#include "kernels/families/sort/runs.cuh"

namespace smelt {

/// Op has what `topk_kernel` needs. A chunk has two entries for each thread, and gives one run.
template <typename Op>
SMELT_DEVICE void sort_kernel(const Op& op) {
  using Entry = SortEntry<Op>;
  constexpr int kChunk = 2 * Op::kThreads;
  SMELT_SHARED Entry entries[kChunk];
  wait_for_inputs();
  const int thread = thread_in_block(), line = block_in_grid() / Op::kRuns, run = block_in_grid() % Op::kRuns;
  for (int at = thread; at < kChunk; at += Op::kThreads) {
    const int place = run * kChunk + at;
    entries[at] = {place < Op::kLength ? op.read(line, place) : Entry::worst(), place};
  }
  sync_block();

  // The fill past a line's true length is in order already, and is often most of it.
  const auto is_out_of_order = [&](int at) { return at > 0 && entries[at].precedes(entries[at - 1]); };
  const bool needs_sorting = any_in_block(is_out_of_order(thread) || is_out_of_order(thread + Op::kThreads));
  for (int size = 2; needs_sorting && size <= kChunk; size *= 2) {
    for (int stride = size / 2; stride > 0; stride /= 2) {
      const int low = 2 * thread - (thread & (stride - 1));
      const Entry first = entries[low], second = entries[low + stride];
      if (second.precedes(first) == ((low & size) == 0)) {
        entries[low] = second;
        entries[low + stride] = first;
      }
      // Up to a stride of 32, a warp keeps to its own 64 entries.
      stride > 32 || (stride == 1 && size >= 64) ? sync_block() : sync_warp();
    }
  }
  for (int at = thread; at < kChunk; at += Op::kThreads) store_in_run(op, entries[at], line, run, at);
}

}  // namespace smelt
