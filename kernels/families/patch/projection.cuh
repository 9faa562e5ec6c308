// The 1x1 convolution after a patch's depthwise one. Its A operand never leaves the registers.
#pragma once

#include "kernels/device/epilogue.cuh"
#include "kernels/device/mma.cuh"
#include "kernels/families/patch/geometry.cuh"

namespace smelt {

template <typename Op>
class Projection {
 public:
  SMELT_DEVICE explicit Projection(const Op& op) {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      f32 bias[8];
      op.project_bias(bias, minimum<int>(4 * i + Patch<Op>::quarter(), kResultRuns - 1));
#pragma unroll
      for (Sums& tile : sums_) tile.set_both_rows(i, bias);
    }
  }

  /// Adds the product with one chunk of middle channels, as `depthwise` gives it.
  SMELT_DEVICE void add(const Words (&middle)[2 * Op::kTiles], SharedAddress weights) {
#pragma unroll
    for (int j = 0; j < Project::kColumns / 8; ++j) {
      const Words b = load_shared(weights + Project::kWeightsOffset + (8 * j + lane_in_warp() / 4) * 64 +
                                  Patch<Op>::quarter() * kChunkBytes);
#pragma unroll
      for (int i = 0; i < 2 * Op::kTiles; ++i) {
        const Words &upper = middle[i / 2 * 2], &lower = middle[i / 2 * 2 + 1];
        const int pair = i % 2 * 2;
        const Fragment a{{upper[pair], lower[pair], upper[pair + 1], lower[pair + 1]}};
        mma<typename Op::T>(sums_[i / 2].values + 4 * j, a, b[pair], b[pair + 1]);
      }
    }
  }

  SMELT_DEVICE void store(const Op& op, const Patch<Op>& patch) {
    store_runs<2 * Op::kTiles * kRuns>(
        op,
        [&](int slot, auto visit) {
          const int run = slot % kRuns * 4 + patch.quarter();
          patch.locate(patch.own_place(slot / kRuns % 2), slot / kRuns / 2, [&](bool exists, int y, int x) {
            visit(exists && run < kResultRuns, patch.image, y, x, minimum<int>(run, kResultRuns - 1));
          });
        },
        [&](int slot, f32* run, auto... position) {
          sums_[slot / kRuns / 2].get(slot / kRuns % 2, slot % kRuns, run);
          op.finish_project(run, position...);
        });
  }

 private:
  using Project = typename Op::Project;
  using Sums = Accumulators<Project::kColumns>;
  static constexpr int kRuns = Sums::kRuns, kResultRuns = Project::kChannels / 8;

  Sums sums_[Op::kTiles];
};

/// Stands in where there is none.
template <typename Op>
struct NoProjection {
  SMELT_DEVICE explicit NoProjection(const Op& /*op*/) {}
  SMELT_DEVICE void add(const Words* /*middle*/, SharedAddress /*weights*/) {}
  SMELT_DEVICE void store(const Op& /*op*/, const Patch<Op>& /*patch*/) {}
};

}  // namespace smelt
