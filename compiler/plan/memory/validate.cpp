#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "compiler/plan/memory/packing.h"

namespace smelt::memory {

std::optional<std::string> validate(const Problem& problem, const Packing& packing) {
  const std::vector<Buffer>& buffers = problem.buffers;
  const std::vector<int64_t>& offsets = packing.offsets;
  if (offsets.size() != buffers.size()) return fmt::format("{} offsets for {} buffers", offsets.size(), buffers.size());

  int64_t height = 0;
  std::vector<std::tuple<int64_t, bool, size_t>> events;  // At one time, ends sort before starts.
  for (size_t i = 0; i < buffers.size(); ++i) {
    int64_t end = 0;
    if (offsets[i] < 0 || __builtin_add_overflow(offsets[i], buffers[i].size, &end)) {
      return fmt::format("buffer {} has the offset {}", i, offsets[i]);
    }
    height = std::max(height, end);
    if (buffers[i].size <= 0 || buffers[i].lower >= buffers[i].upper) continue;
    events.emplace_back(buffers[i].lower, true, i);
    events.emplace_back(buffers[i].upper, false, i);
  }
  if (height != packing.height) return fmt::format("the height is {}, not {}", height, packing.height);

  // Live buffers by offset. They are disjoint, so a new one can only be found to clash by the last that starts below
  // its end.
  std::ranges::sort(events);
  std::map<int64_t, size_t> live;
  for (const auto& [time, starts, i] : events) {
    if (!starts) {
      live.erase(offsets[i]);
      continue;
    }
    if (const auto above = live.lower_bound(offsets[i] + buffers[i].size); above != live.begin()) {
      const auto [offset, other] = *std::prev(above);
      if (offset + buffers[other].size > offsets[i]) {
        return fmt::format("buffers {} and {} share bytes at time {}", other, i, time);
      }
    }
    live[offsets[i]] = i;
  }
  return std::nullopt;
}

}  // namespace smelt::memory
