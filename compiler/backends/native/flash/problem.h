#pragma once

#include <algorithm>

#include "compiler/backends/native/kernel_writer.h"
#include "compiler/support/checked.h"

namespace smelt::native {

constexpr int64_t kFragment = 16;
/// The rows of a warpgroup's product, and the columns of a panel of 16-bit values.
constexpr int64_t kSide = 64;
constexpr int64_t kPanelRowBytes = 128;

/// An Attention as both flash kernels see it.
struct FlashProblem {
  explicit FlashProblem(const Task& task);

  int64_t key_panels() const { return ceil_div(depth, panel); }
  int64_t value_panels() const { return ceil_div(width, panel); }
  int64_t query_panels() const { return std::max(key_panels(), value_panels()); }
  int64_t depth_slices() const { return ceil_div(depth, panel / 4); }

  int64_t heads;  ///< Of the whole batch.
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
  int64_t panel;  ///< Its columns.
};

/// Writes what the Ops of both have in common, for blocks of so many queries. See kernels/families/flash/queries.cuh.
class FlashWriter : public KernelWriter {
 public:
  FlashWriter(const Task& task, int64_t queries);
};

}  // namespace smelt::native
