// Stems, depthwise convolutions and inverted residual blocks. A block takes one patch of an image through up to three
// layers, 32 middle channels at a time:
//
//     input tile --expand--> middle tile --window--> registers --project--> accumulators
#pragma once

#include "kernels/families/patch/expand.cuh"
#include "kernels/families/patch/projection.cuh"
#include "kernels/families/patch/window.cuh"

namespace smelt {

/// Copies a chunk's part of `Rows` rows that have an element for each middle channel. With `RealRows`, they are the B
/// operand of a product, whose columns are permuted.
template <typename Op, int Rows, int RealRows = 0, typename Tensor>
SMELT_DEVICE void copy_per_channel(SharedAddress to, Tensor tensor, int chunk) {
  block_for<Rows * 4, Op::kThreads>([&](int i) {
    const int row = RealRows > 0 ? permuted_column(i / 4) : i / 4, channel = chunk * 32 + i % 4 * 8;
    const bool exists = channel < Op::kChannels && (RealRows == 0 || row < RealRows);
    copy_chunk(to + i * kChunkBytes, Chunk<typename Op::T>{tensor.first, row * Op::kChannels + channel, exists});
  });
}

template <typename Op>
SMELT_DEVICE void copy_patch_weights(const Op& op, const Patch<Op>& patch, int turn) {
  [[maybe_unused]] const SharedAddress to = patch.weights(turn);
  [[maybe_unused]] const int chunk = patch.first_chunk + turn;
  if constexpr (Op::kHasExpand) {
    copy_expand_weights(op, to, chunk);
    if constexpr (Op::Expand::kHasBias) copy_per_channel<Op, 1>(to + Op::Expand::kBiasOffset, op.expand_bias(), chunk);
  }
  if constexpr (Op::kIsDepthwise) {
    copy_per_channel<Op, Op::Y::kTaps * Op::X::kTaps>(to + Op::Window::kWeightsOffset, op.window_weights(), chunk);
    if constexpr (Op::Window::kHasBias) copy_per_channel<Op, 1>(to + Op::Window::kBiasOffset, op.window_bias(), chunk);
  }
  if constexpr (Op::kHasProject) {
    using Project = typename Op::Project;
    copy_per_channel<Op, Project::kColumns, Project::kChannels>(to + Project::kWeightsOffset, op.project_weights(),
                                                                chunk);
  }
}

/// For each layer, Op has constants, tensors, and an epilogue: `finish_expand` and `finish_window` as
/// (x, image, y, x, chunk, quarter), and `finish_project` as (x, image, y, x, run). `store` is like the last of these.
template <typename Op>
SMELT_DEVICE void patch_kernel(const Op& op) {
  const Patch<Op> patch;
#pragma unroll 1
  for (int turn = 0; turn < (Op::kStages == Op::kChunks ? Op::kChunks : 1); ++turn) copy_patch_weights(op, patch, turn);
  if constexpr (Op::kHasWindow) {
    // What lies outside the image is never written again.
    const f32 padding = Op::kIsDepthwise ? 0 : -infinity();
    const u32 pair = pack_pair<typename Op::T>(padding, padding);
    block_for<Op::kInputOffset / kChunkBytes, Op::kThreads>(
        [&](int i) { store_shared(patch.memory + i * kChunkBytes, {{pair, pair, pair, pair}}); });
  }
  If<Op::kHasProject, Projection<Op>, NoProjection<Op>> projection(op);
  wait_for_inputs();
  if constexpr (Op::kHasExpand) copy_input_tile(op, patch);
  commit_copies();

#pragma unroll 1
  for (int turn = 0; turn < Op::kChunks; ++turn) {
    const int chunk = patch.first_chunk + turn;
    if (ceil_div(Op::kChannels, 32) % Op::kChunks != 0 && chunk * 32 >= Op::kChannels) break;
    wait_for_copies<0>();
    if constexpr (Op::kStages < Op::kChunks) {
      if (turn + 1 < Op::kChunks) copy_patch_weights(op, patch, turn + 1);
      commit_copies();
    }
    if constexpr (Op::kHasExpand) expand(op, patch, patch.weights(turn), chunk);
    if constexpr (!Op::kHasExpand) load_middle_tile(op, patch, chunk);
    if constexpr (Op::kHasWindow) sync_block();
    if constexpr (Op::kIsDepthwise) {
      if (16 * warp_in_block() >= Patch<Op>::kPlaces) continue;
      Words middle[2 * Op::kTiles];
      depthwise(op, patch, patch.weights(turn), chunk, middle);
      projection.add(middle, patch.weights(turn));
    } else if constexpr (Op::kHasWindow) {
      max_pool(op, patch, chunk);
    }
  }
  projection.store(op, patch);
}

}  // namespace smelt
