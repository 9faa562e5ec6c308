#include "compiler/plan/memory/timeline.h"

namespace smelt::memory {
namespace {

struct Event {
  int64_t time;
  bool starts;
  size_t buffer;

  auto operator<=>(const Event&) const = default;
};

/// At one time, ends come before starts.
std::vector<Event> sorted_events(std::span<const Buffer> buffers) {
  std::vector<Event> events;
  for (size_t i = 0; i < buffers.size(); ++i) {
    events.push_back({buffers[i].lower, true, i});
    events.push_back({buffers[i].upper, false, i});
  }
  std::ranges::sort(events);
  return events;
}

}  // namespace

Timeline::Timeline(std::span<const Buffer> buffers) : blocks(buffers.size()) {
  int64_t live_bytes = 0;
  int64_t live_count = 0;
  bool growing = false;
  for (const Event& event : sorted_events(buffers)) {
    Block& block = blocks[event.buffer];
    if (event.starts) {
      block = {{.begin = static_cast<int>(loads.size())}, buffers[event.buffer].size};
      links += live_count++;
      live_bytes += block.size;
    } else {
      if (growing) loads.push_back(live_bytes);
      block.span.end = static_cast<int>(loads.size());
      links += block.span.width();
      --live_count;
      live_bytes -= block.size;
    }
    growing = event.starts;
  }
}

std::vector<std::vector<size_t>> independent_parts(std::span<const Buffer> buffers) {
  std::vector<std::vector<size_t>> parts;
  int64_t live_count = 0;
  for (const Event& event : sorted_events(buffers)) {
    if (live_count == 0) parts.emplace_back();
    if (event.starts) parts.back().push_back(event.buffer);
    live_count += event.starts ? 1 : -1;
  }
  return parts;
}

}  // namespace smelt::memory
