// The kernels' headers, as a host compiler and the linter see them.

#include <gtest/gtest.h>

// clang-format off
#include "kernels/emulator.h"
// clang-format on
#include "kernels/families/attention.cuh"
#include "kernels/families/brick.cuh"
#include "kernels/families/decode.cuh"
#include "kernels/families/decode_merge.cuh"
#include "kernels/families/excite.cuh"
#include "kernels/families/flash.cuh"
#include "kernels/families/fold.cuh"
#include "kernels/families/gemm.cuh"
#include "kernels/families/gemv.cuh"
#include "kernels/families/map.cuh"
#include "kernels/families/partials.cuh"
#include "kernels/families/patch.cuh"
#include "kernels/families/recurrent.cuh"
#include "kernels/families/recurrent_cluster.cuh"
#include "kernels/families/rows.cuh"
#include "kernels/families/scan.cuh"
#include "kernels/families/scatter.cuh"
#include "kernels/families/tma.cuh"
#include "kernels/families/topk.cuh"
#include "kernels/inspection.cuh"

namespace smelt {
namespace {

TEST(Tiles, SpreadAChunkOfEightRowsOverAllBanks) {
  for (int chunk = 0; chunk < 8; ++chunk) {
    int banks = 0;
    for (int row = 8; row < 16; ++row) banks |= 1 << chunk_offset(row, chunk) % kTileRowBytes / kChunkBytes;
    EXPECT_EQ(banks, 0xff);
  }
}

TEST(Tiles, GiveEachThreadARunOfAdjacentColumns) {
  for (int quad = 0; quad < 4; ++quad) {
    for (int lane = 0; lane < 8; ++lane)
      EXPECT_EQ(permuted_column(32 + lane / 2 * 8 + 2 * quad + lane % 2), 32 + 8 * quad + lane);
  }
}

}  // namespace
}  // namespace smelt
