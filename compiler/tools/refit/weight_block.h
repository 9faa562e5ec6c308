#pragma once

#include <map>

#include "compiler/ir/tensor.h"

namespace smelt {

/// The weights as they lie on the device, filled in at the places that a manifest gives.
class WeightBlock {
 public:
  enum class Outcome : uint8_t {
    Placed,
    NoRoom,   ///< The place leaves the block, has gaps, or overlaps another.
    Differs,  ///< Other contents were put in this very place before.
  };

  explicit WeightBlock(int64_t bytes) : bytes_(DType::U8, {bytes}) {}

  Outcome place(const Tensor& weight, const Dims& strides, int64_t offset);
  /// Whether nothing but the padding for alignment is left.
  bool is_full() const;
  const Tensor& bytes() const { return bytes_; }

 private:
  Tensor bytes_;
  std::map<int64_t, int64_t> ends_;  ///< Of the places so far, by their offsets.
};

}  // namespace smelt
