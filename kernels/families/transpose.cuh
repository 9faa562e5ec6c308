// A Map with an operand that is contiguous along another axis than the result. A block brings a square of that operand
// to shared memory along the one, and then computes its results along the other.
#pragma once

#include "kernels/device/tile.cuh"

namespace smelt {

/// Calls `visit(outer, inner)` for each `Lanes` places of the square. Neighbouring threads follow `inner`.
template <typename Op, int Lanes, typename Visit>
SMELT_DEVICE void each_in_square(Visit visit) {
  constexpr int kAcross = Op::kSide / Lanes;
  block_for<Op::kSide * kAcross, Op::kThreads>([&](int i) { visit(i / kAcross, i % kAcross); });
}

/// Op has `read(x, square, row, load)`, which gives `kLoadLanes` along a row of the square, and
/// `store(x, square, column, item)`, which takes `kStoreLanes` along a column. Both may be given places that lie
/// outside.
template <typename Op>
SMELT_DEVICE void transpose_kernel(const Op& op) {
  const auto at = [](int row, int column) {
    return shared_pointer<f32>(shared_memory()) + row * (Op::kSide + 1) + column;
  };
  wait_for_inputs();
  each_in_square<Op, Op::kLoadLanes>([&](int row, int load) {
    f32 x[Op::kLoadLanes];
    op.read(x, block_in_grid(), row, load);
#pragma unroll
    for (int lane = 0; lane < Op::kLoadLanes; ++lane) *at(row, load * Op::kLoadLanes + lane) = x[lane];
  });
  sync_block();
  each_in_square<Op, Op::kStoreLanes>([&](int column, int item) {
    f32 x[Op::kStoreLanes];
#pragma unroll
    for (int lane = 0; lane < Op::kStoreLanes; ++lane) x[lane] = *at(item * Op::kStoreLanes + lane, column);
    op.store(x, block_in_grid(), column, item);
  });
}

}  // namespace smelt
