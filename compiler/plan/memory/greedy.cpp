#include "compiler/plan/memory/greedy.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "compiler/support/checked.h"

namespace smelt::memory {
namespace {

/// The buffers' indices, by falling key.
template <typename Key>
std::vector<size_t> order_by(std::span<const Buffer> buffers, Key key) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return key(buffers[a]) > key(buffers[b]); });
  return order;
}

/// An interval tree. Its leaves are all the buffers by starting time, and a node has the latest end of those inserted.
class LifetimeIndex {
 public:
  explicit LifetimeIndex(std::span<const Buffer> buffers)
      : buffers_(buffers),
        by_start_(order_by(buffers, [](const Buffer& buffer) { return ~buffer.lower; })),
        leaves_(std::bit_ceil(buffers.size())),
        leaf_of_(buffers.size()),
        latest_end_(2 * leaves_, std::numeric_limits<int64_t>::min()) {
    for (size_t rank = 0; rank < by_start_.size(); ++rank) leaf_of_[by_start_[rank]] = leaves_ + rank;
  }

  void insert(size_t buffer) {
    for (size_t node = leaf_of_[buffer]; node > 0; node /= 2) {
      latest_end_[node] = std::max(latest_end_[node], buffers_[buffer].upper);
    }
  }

  /// Visits the inserted buffers that live at some time with `buffer`.
  template <typename Visit>
  void for_each_overlap(const Buffer& buffer, const Visit& visit) const {
    descend(1, 0, leaves_, buffer, visit);
  }

 private:
  template <typename Visit>
  void descend(size_t node, size_t first, size_t count, const Buffer& buffer, const Visit& visit) const {
    if (latest_end_[node] <= buffer.lower || buffers_[by_start_[first]].lower >= buffer.upper) return;
    if (count == 1) return visit(by_start_[first]);
    descend(2 * node, first, count / 2, buffer, visit);
    descend(2 * node + 1, first + count / 2, count / 2, buffer, visit);
  }

  std::span<const Buffer> buffers_;
  std::vector<size_t> by_start_;
  size_t leaves_;
  std::vector<size_t> leaf_of_;
  std::vector<int64_t> latest_end_;
};

Packing first_fit(std::span<const Buffer> buffers, const std::vector<size_t>& order, LifetimeIndex placed) {
  Packing packing{std::vector<int64_t>(buffers.size())};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (size_t index : order) {
    taken.clear();
    placed.for_each_overlap(buffers[index], [&](size_t other) {
      taken.emplace_back(packing.offsets[other], packing.offsets[other] + buffers[other].size);
    });
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (begin - offset >= buffers[index].size) break;
      offset = std::max(offset, end);
    }
    packing.offsets[index] = offset;
    packing.height = std::max(packing.height, checked_add(offset, buffers[index].size));
    placed.insert(index);
  }
  return packing;
}

double lifetime(const Buffer& buffer) { return static_cast<double>(buffer.upper) - static_cast<double>(buffer.lower); }

using Priority = std::pair<double, double>;
constexpr Priority (*kPriorities[])(const Buffer&) = {
    [](const Buffer& buffer) { return Priority(buffer.size, lifetime(buffer)); },
    [](const Buffer& buffer) { return Priority(lifetime(buffer), buffer.size); },
    [](const Buffer& buffer) { return Priority(lifetime(buffer) * buffer.size, buffer.size); },
    [](const Buffer& buffer) { return Priority(-static_cast<double>(buffer.lower), lifetime(buffer)); },
    [](const Buffer& buffer) { return Priority(buffer.upper, lifetime(buffer)); },
};

}  // namespace

Packing pack_greedily(std::span<const Buffer> buffers, int64_t target) {
  const LifetimeIndex empty(buffers);
  std::optional<Packing> best;
  for (const auto priority : kPriorities) {
    Packing packing = first_fit(buffers, order_by(buffers, priority), empty);
    if (!best || packing.height < best->height) best = std::move(packing);
    if (best->height <= target) break;
  }
  return *best;
}

}  // namespace smelt::memory
