// Where a block's patch lies in the image, and its tiles in shared memory:
//
//     | middle tile | input tile | weights of a chunk, `kStages` times |
//
// The middle tile has one chunk, 32 channels, of each pixel that the patch's windows cover. A thread's accumulators are
// pairs from four groups of eight channels, and it stores them as one run. So for a depthwise convolution the channels
// lie *interleaved*: pair j of run t is pair t of group j.
#pragma once

#include "kernels/device/tile.cuh"

namespace smelt {

template <typename Op>
struct Patch {
  using Y = typename Op::Y;
  using X = typename Op::X;
  /// The padding spreads eight pixels over all the banks.
  static constexpr int kPixelBytes = 80;
  /// The core is as much of the middle tile as is computed, moved to lie inside the image.
  static constexpr int kCorePixels = Y::kCore * X::kCore;
  /// The results are counted in strips of `kTiles` rows. A strip may be a little wider than the patch.
  static constexpr int kPlaces = Op::kStrips * Op::kStripWidth;

  /// Which of a chunk's four runs this thread finishes.
  SMELT_DEVICE static int quarter() { return thread_in_block() % 4; }
  SMELT_DEVICE static bool has_run(int chunk) { return chunk * 32 + quarter() * 8 < Op::kChannels; }

  /// The columns are sorted by their remainder under the stride, so that a tap reads adjacent pixels.
  SMELT_DEVICE static int offset_in_tile(int y, int x) {
    return y * Op::kMiddleRowBytes + (x % X::kStride * Op::kTilePhase + x / X::kStride) * kPixelBytes;
  }

  /// One comparison, since nvcc makes a branch of each.
  SMELT_DEVICE bool is_in_tile(int y, int x) const {
    const int down = y - tile_top, across = x - tile_left;
    return (down | across | (Y::kTile - 1 - down) | (X::kTile - 1 - across)) >= 0;
  }
  SMELT_DEVICE SharedAddress middle(int y, int x) const { return memory + offset_in_tile(y - tile_top, x - tile_left); }
  SMELT_DEVICE SharedAddress window(int place) const {
    return memory + offset_in_tile(place / Op::kStripWidth * Op::kTiles * Y::kStride, 0) +
           place % Op::kStripWidth * kPixelBytes;
  }
  SMELT_DEVICE SharedAddress input() const { return memory + Op::kInputOffset; }
  SMELT_DEVICE SharedAddress weights(int turn) const {
    return memory + Op::kWeightsOffset + turn % Op::kStages * Op::kStageBytes;
  }

  /// Calls visit(exists, y, x) with the result that a place stands for in a row of its strip, or the nearest that
  /// exists.
  template <typename Visit>
  SMELT_DEVICE void locate(int place, int row, Visit visit) const {
    const int down = place / Op::kStripWidth * Op::kTiles + row, across = place % Op::kStripWidth;
    const int y = minimum<int>(top + down, Y::kResults - 1), x = minimum<int>(left + across, X::kResults - 1);
    visit(down < Y::kSize && across < X::kSize && y == top + down && x == left + across, y, x);
  }

  /// The place of one of the two rows of this thread's accumulators.
  SMELT_DEVICE static int own_place(int half) { return 16 * warp_in_block() + half * 8 + lane_in_warp() / 4; }

  const int first_chunk = block_in_grid() % Op::kSlices * Op::kChunks, number = block_in_grid() / Op::kSlices;
  const int image = number / (Y::kPatches * X::kPatches);
  const int top = number / X::kPatches % Y::kPatches * Y::kSize, left = number % X::kPatches * X::kSize;
  const int tile_top = top * Y::kStride - Y::kPad, tile_left = left * X::kStride - X::kPad;
  const int core_top = maximum<int>(minimum<int>(tile_top, Y::kExtent - Y::kCore), 0);
  const int core_left = maximum<int>(minimum<int>(tile_left, X::kExtent - X::kCore), 0);
  const SharedAddress memory = shared_memory();
};

}  // namespace smelt
