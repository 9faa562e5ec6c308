#pragma once

#include "runtime/device.h"
#include "runtime/lengths/rules.h"

namespace smelt::runtime {

/// What runs found in the data, in host memory that the GPU writes to. Each variant has a part: the number of a check
/// that failed, from 1, and then the extents that its last run measured.
class Report {
 public:
  /// Allocates, unless no variant reports anything.
  explicit Report(const Rules& rules);

  int32_t* of(size_t variant) const { return words_.get() + variant * stride_; }
  /// A check that has failed since the last call, or null.
  const Check* take_failure();

 private:
  const Rules& rules_;
  size_t stride_ = 0;
  MappedWords words_;
};

}  // namespace smelt::runtime
