#pragma once

#include <algorithm>
#include <span>

#include "compiler/plan/memory/packing.h"

namespace smelt::memory {

/// The sections from `begin` up to but not including `end`.
struct Span {
  int begin = 0;
  int end = 0;

  int width() const { return end - begin; }
  bool overlaps(Span other) const { return begin < other.end && other.begin < end; }
  void include(Span other) { *this = {std::min(begin, other.begin), std::max(end, other.end)}; }
};

struct Block {
  Span span;
  int64_t size = 0;
};

/// A problem with time cut into as few sections as keep the same pairs of buffers alive together: one for each maximal
/// set of live buffers.
struct Timeline {
  /// Sizes and lifetimes are positive.
  explicit Timeline(std::span<const Buffer> buffers);

  std::vector<Block> blocks;   ///< One per buffer.
  std::vector<int64_t> loads;  ///< The live bytes of each section.
  int64_t links = 0;           ///< Pairs of a block with a section or block that it overlaps: a search's memory.
};

/// The buffers' indices, in groups that never live together and so can be packed apart.
std::vector<std::vector<size_t>> independent_parts(std::span<const Buffer> buffers);

}  // namespace smelt::memory
