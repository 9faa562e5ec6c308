#include "compiler/tools/refit/weight_block.h"

#include "compiler/ir/program/task.h"
#include "compiler/support/checked.h"

namespace smelt {

WeightBlock::Outcome WeightBlock::place(const Tensor& weight, const Dims& strides, int64_t offset) {
  const Shape& shape = weight.shape();
  if (weight.size() == 0) return Outcome::Placed;
  if (strides.size() != shape.size() || !same_addressing(shape, strides, dense_strides(shape, order_of(strides))) ||
      offset < 0 || offset % kBufferAlignment != 0 || offset > bytes_.size() - weight.byte_size()) {
    return Outcome::NoRoom;
  }
  const int64_t end = offset + weight.byte_size();
  const auto [entry, is_new] = ends_.try_emplace(offset, end);
  if (entry->second != end || (entry != ends_.begin() && std::prev(entry)->second > offset) ||
      (std::next(entry) != ends_.end() && std::next(entry)->first < end)) {
    return Outcome::NoRoom;
  }
  std::byte* first = bytes_.bytes() + offset;
  if (is_new) weight.scatter(strides, first);
  const bool agrees = is_new || Tensor::gather(weight.type(), shape, strides, first).byte_view() == weight.byte_view();
  return agrees ? Outcome::Placed : Outcome::Differs;
}

bool WeightBlock::is_full() const {
  int64_t used = 0;
  for (const auto& [offset, end] : ends_) used += round_up(end - offset, kBufferAlignment);
  return used == bytes_.size();
}

}  // namespace smelt
