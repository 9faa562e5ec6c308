#pragma once

#include <array>

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/patch/layers.h"

namespace smelt::native {

/// How the `patch` kernel divides its layers among blocks. Its knobs are:
///
///   height, width   the patch of the result that a block computes
///   chunks          of middle channels per block; with `project` a block takes them all
///   warps           per block
///   sharing         a block asks for so much shared memory that no more than these fit a multiprocessor. A step that
///                   starts early would otherwise crowd onto the multiprocessors that happen to be free first.
struct PatchTiling {
  /// Lengths in pixels, along the height or the width.
  struct Axis {
    int64_t size = 1;  ///< Of the patch.
    int64_t patches = 1;
    int64_t tile = 1;   ///< Of the middle values that the patch needs.
    int64_t core = 1;   ///< Of those that are computed: no more than the image has.
    int64_t input = 1;  ///< Of what `expand` reads for them.
  };

  /// Offsets in bytes. The middle tile comes first, then the input tile, then `stages` times the weights of a chunk.
  struct Memory {
    int64_t input = 0;
    int64_t weights = 0;
    // Within a chunk's weights, after those of `expand`:
    int64_t window = 0;
    int64_t project = 0;
    int64_t expand_bias = 0;
    int64_t window_bias = 0;
    int64_t stage_bytes = 0;
  };

  PatchTiling(const PatchLayers& layers, const Knobs& knobs, const GpuModel& gpu);

  std::array<Axis, 2> axes;
  int64_t chunks;
  int64_t warps;
  int64_t slices;  ///< Blocks per patch.
  int64_t blocks;
  int64_t tiles = 1;  ///< Of 16 pixels, one below the other, that a warp takes through a depthwise `window`.
  int64_t strips;     ///< Of that many rows, in the patch.
  int64_t strip_width;
  int64_t tile_row_bytes;
  int64_t rounds;       ///< That a warp makes through `expand`,
  int64_t batch;        ///< with this many tiles in each.
  int64_t tile_phase;   ///< The columns of the middle tile that have the same remainder under the stride.
  int64_t pixel_bytes;  ///< In the input tile.
  int64_t row_bytes;    ///< Of one channel's weights for `expand`.
  Memory memory;
  int64_t stages;
  int64_t shared_bytes;
  int64_t resident;  ///< The blocks that should fit a multiprocessor.

 private:
  void divide_into_strips(const PatchLayers& layers);
};

/// The few tilings that a rough model of the GPU likes best.
std::vector<Setting> patch_tilings(const PatchLayers& layers, const GpuModel& gpu);

}  // namespace smelt::native
