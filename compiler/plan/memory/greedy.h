#pragma once

#include <span>

#include "compiler/plan/memory/packing.h"

namespace smelt::memory {

/// Puts each buffer in turn at the lowest offset where it fits. Tries several orders and keeps the lowest packing, but
/// stops at one within `target`. The time is near linear in the number of pairs that live together.
/// Sizes and lifetimes are positive.
Packing pack_greedily(std::span<const Buffer> buffers, int64_t target);

}  // namespace smelt::memory
