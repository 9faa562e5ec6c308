// The kernels' headers, as a host compiler and the linter see them.

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/ir/dtype.h"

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
#include "kernels/families/prefix.cuh"
#include "kernels/families/recurrent.cuh"
#include "kernels/families/recurrent_cluster.cuh"
#include "kernels/families/regions.cuh"
#include "kernels/families/rows.cuh"
#include "kernels/families/scan.cuh"
#include "kernels/families/scatter.cuh"
#include "kernels/families/scatter_max.cuh"
#include "kernels/families/sort.cuh"
#include "kernels/families/sort_merge.cuh"
#include "kernels/families/stem.cuh"
#include "kernels/families/suppress.cuh"
#include "kernels/families/suppress_pairs.cuh"
#include "kernels/families/tma.cuh"
#include "kernels/families/tma_chain.cuh"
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

template <typename T>
void check_fp8(DType type) {
  for (u32 bits = 0; bits < 256; ++bits) {
    const f32 expected = fp8_to_float(bits, type);
    EXPECT_TRUE(decode(static_cast<T>(bits)) == expected ||
                (std::isnan(expected) && std::isnan(decode(static_cast<T>(bits)))))
        << bits;
  }
  // Every tie, and the floats on either side of it.
  for (u32 high = 0; high < 1 << 16; ++high) {
    for (const u32 bits : {(high << 16) - 1, high << 16, (high << 16) + 1})
      ASSERT_EQ(encode<T>(float_of_bits(bits)), static_cast<u8>(saturate_to_integer(float_of_bits(bits), type)))
          << bits;
  }
}

TEST(Fp8, KernelsConvertAsTheCompilerDoes) {
  check_fp8<e4m3>(DType::E4M3);
  check_fp8<e5m2>(DType::E5M2);
}

}  // namespace
}  // namespace smelt
