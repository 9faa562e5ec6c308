#pragma once

#include "compiler/ir/dtype.h"

namespace smelt {

/// The widest head whose queries and results a fused attention kernel holds in registers.
inline int64_t largest_fused_head(DType type) { return is_half(type) ? 256 : 128; }

}  // namespace smelt
