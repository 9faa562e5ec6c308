#pragma once

#include <algorithm>
#include <random>

#include "compiler/plan/memory/packing.h"

namespace smelt::memory {

/// Like a network: each step writes a tensor that the next one reads, some have a workspace, and some tensors are read
/// again by a residual or a long skip connection. Sizes change from stage to stage.
inline Problem network_problem(int steps, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  Problem problem;
  int64_t scale = 0;
  for (int step = 0; step < steps; ++step) {
    if (step % 20 == 0) scale = int64_t{49} * 256 << (4 + below(3));
    const int64_t kind = below(100);
    const int64_t last_read = step + 1 + (kind < 70 ? 0 : kind < 97 ? below(6) : below(100));
    problem.buffers.push_back({step, last_read + 1, scale * (1 + below(6))});
    if (below(3) == 0) problem.buffers.push_back({step, step + 1, 256 * (1 + below(scale / 64))});
  }
  return problem;
}

/// A rectangle of time by `height` bytes, cut into `count` buffers: so it packs with no byte to spare.
inline Problem jigsaw_problem(size_t count, int64_t height, uint64_t seed) {
  std::mt19937_64 random(seed);
  Problem problem{{{0, 1000, height}}};
  while (problem.buffers.size() < count) {
    Buffer& buffer = problem.buffers[random() % problem.buffers.size()];
    Buffer piece = buffer;
    if (random() % 2 == 0 && buffer.size > 1) {
      piece.size = 1 + static_cast<int64_t>(random() % (buffer.size - 1));
      buffer.size -= piece.size;
    } else if (buffer.upper - buffer.lower > 1) {
      buffer.upper = piece.lower =
          buffer.lower + 1 + static_cast<int64_t>(random() % (buffer.upper - buffer.lower - 1));
    } else {
      continue;
    }
    problem.buffers.push_back(piece);
  }
  return problem;
}

}  // namespace smelt::memory
