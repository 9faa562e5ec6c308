#include "compiler/ir/reference/lanes.h"

#include <algorithm>

#include "compiler/support/checked.h"
#include "compiler/support/parallel.h"

namespace smelt::reference {

void for_each_tile(int64_t count, int64_t tile, double item_cost, const std::function<void(int64_t, int64_t)>& body) {
  constexpr double kWorthThreads = 1 << 20;
  const auto run_tile = [&](int64_t index) { body(index * tile, std::min(tile, count - index * tile)); };
  const int64_t tiles = ceil_div(count, tile);
  if (static_cast<double>(count) * item_cost >= kWorthThreads) return parallel_for(tiles, run_tile);
  for (int64_t index = 0; index < tiles; ++index) run_tile(index);
}

Tensor transposed(const Tensor& tensor, const Dims& order) {
  if (std::ranges::is_sorted(order)) return tensor;
  return Tensor::gather(tensor.type(), permute(tensor.shape(), order),
                        permute(row_major_strides(tensor.shape()), order), tensor.bytes());
}

}  // namespace smelt::reference
