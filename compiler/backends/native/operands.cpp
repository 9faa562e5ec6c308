#include "compiler/backends/native/operands.h"

#include <algorithm>
#include <bit>

namespace smelt::native {

void arrange_weight(Task& task, ValueId operand, const Dims& order) {
  if (is_weight(task, operand)) task.graph[operand].layout->strides = dense_strides(task.graph[operand].shape, order);
}

bool has_whole_chunks(const Task& task, ValueId id, int64_t axis) {
  const int operand = task.operand_of(id);
  if (operand < 0 || task.operands[operand].alignment < kAccessAlignment) return false;
  const Value& value = task.graph[id];
  const int64_t chunk = kAccessAlignment / size_of(value.type);
  for (int64_t other = 0; other < value.rank(); ++other) {
    if (other != axis && value.layout->strides[other] % chunk != 0) return false;
  }
  return value.size() > 0 && value.layout->strides[axis] == 1 && value.shape[axis] % chunk == 0;
}

bool is_weight(const Task& task, ValueId id) {
  const int operand = task.operand_of(id);
  return operand >= 0 && task.operands[operand].kind == Operand::Kind::Weight;
}

bool is_pointwise(const Conv& conv) {
  const Window& window = conv.window;
  const Dims ones(window.size.size(), 1);
  const Dims zeros(window.size.size(), 0);
  return window.size == ones && window.strides == ones && window.pads_begin == zeros && window.pads_end == zeros;
}

int64_t widest_lanes(int64_t extent, int64_t limit) {
  return extent == 0 ? 1 : std::min(extent & -extent, static_cast<int64_t>(std::bit_floor<uint64_t>(limit)));
}

int64_t lanes_per_access(const Task& task) {
  int64_t lanes = 1;
  for (size_t operand = 0; operand < task.operands.size(); ++operand) {
    lanes = std::max(lanes, kAccessAlignment / size_of(task.operand_value(operand).type));
  }
  return std::min<int64_t>(lanes, 8);
}

Dims memory_order(const Value& value) {
  Dims order = value.layout ? order_of(value.layout->strides) : identity_order(value.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) {
    return value.shape[axis] == 1 || (value.layout && value.layout->strides[axis] == 0);
  });
  return order;
}

}  // namespace smelt::native
