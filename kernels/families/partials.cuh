// Split-K without clusters: one launch stores the partial products in the workspace, and a second adds them up in a
// fixed order and applies the epilogue. The workspace is f32 [part][row][group][column].
#pragma once

#include "kernels/device/mma.cuh"
#include "kernels/device/team.cuh"

namespace smelt {

template <typename Op>
SMELT_DEVICE f32* partial_run(const Op& op, int part, int group, i64 row, int run) {
  return static_cast<f32*>(op.workspace) +
         8 * (((i64{part} * Op::kRowCount + row) * Op::kGroups + group) * Op::kRunCount + run);
}

/// The first launch's `store`.
template <typename Op>
SMELT_DEVICE void store_partial(const Op& op, const f32* x, int group, i64 row, int run) {
  store_vector(partial_run(op, block_in_grid() % Op::kSplit, group, row, run),
               Vector<f32, 8>{{x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]}});
}

/// A thread takes one run. Op has the epilogue that ResultTile describes.
template <typename Op>
SMELT_DEVICE void partials_kernel(const Op& op) {
  if (block_leaves(op, block_in_grid()) || Item<Op>::is_idle()) return;
  const auto item = Item<Op>::number(), row = item / (Op::kRunCount * Op::kGroups);
  const int run = item % Op::kRunCount, group = item / Op::kRunCount % Op::kGroups;
  typename Op::Held held;
  op.load_weights(held, group, row, run);
  wait_for_inputs();
  op.load_activations(held, group, row, run);
  f32 x[8];
  op.start(x, group, run);
#pragma unroll
  for (int part = 0; part < Op::kSplit; ++part) {
    const Vector<f32, 8> partial = load_vector<8>(partial_run(op, part, group, row, run));
#pragma unroll
    for (int lane = 0; lane < 8; ++lane) x[lane] = add_sums<typename Op::T>(x[lane], partial[lane]);
  }
  op.finish(x, held, group, row, run);
  op.store(x, group, row, run);
}

}  // namespace smelt
