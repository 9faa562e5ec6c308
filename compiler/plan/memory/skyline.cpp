#include "compiler/plan/memory/skyline.h"

namespace smelt::memory {

Skyline::Skyline(const Timeline& timeline, int64_t capacity)
    : capacity_(capacity),
      blocks_in_(timeline.loads.size()),
      blocks_from_(timeline.loads.size()),
      level_(timeline.loads.size()),
      waiting_bytes_(timeline.loads),
      crossing_(timeline.loads.size() + 1),
      witness_(timeline.loads.size()),
      work_(timeline.links) {
  for (const Block& block : timeline.blocks) {
    const int index = static_cast<int>(states_.size());
    states_.push_back({block});
    blocks_from_[block.span.begin].push_back(index);
    for (int section = block.span.begin; section < block.span.end; ++section) {
      blocks_in_[section].push_back(index);
      witness_[section] = index;
      if (section > block.span.begin) ++crossing_[section];
    }
  }
}

void Skyline::set(int64_t& variable, int64_t value) {
  trail_.emplace_back(&variable, variable);
  variable = value;
}

void Skyline::undo(size_t checkpoint) {
  work_ += static_cast<int64_t>(trail_.size() - checkpoint);
  for (; trail_.size() > checkpoint; trail_.pop_back()) *trail_.back().first = trail_.back().second;
}

void Skyline::rule_out_below(State& state, int64_t offset) {
  if (offset > state.minimum) set(state.minimum, offset);
}

template <typename Visit>
void Skyline::for_each_waiting(Span span, const Visit& visit) {
  for (int section = span.begin; section < span.end; ++section) {
    const std::vector<int>& blocks = section == span.begin ? blocks_in_[section] : blocks_from_[section];
    work_ += 1 + std::ssize(blocks);
    for (int block : blocks) {
      if (!states_[block].placed) visit(states_[block]);
    }
  }
}

std::optional<Conflict> Skyline::place(int block) {
  State& state = states_[block];
  const Span span = state.span;
  const int64_t top = state.floor + state.size;
  set(state.placed, 1);
  for (int section = span.begin; section < span.end; ++section) {
    set(waiting_bytes_[section], waiting_bytes_[section] - state.size);
    if (section > span.begin) set(crossing_[section], crossing_[section] - 1);
  }
  return raise(span, top);
}

std::optional<Conflict> Skyline::defer(int block) {
  const State& state = states_[block];
  // To go higher, it must rest on a block that is still waiting.
  int64_t lowest = capacity_;
  for_each_waiting(state.span, [&](const State& other) {
    if (&other != &state) lowest = std::min(lowest, state.floor + other.size);
  });
  for (int index : blocks_from_[state.span.begin]) {
    State& twin = states_[index];
    if (!twin.placed && twin.span.end == state.span.end && twin.size == state.size) rule_out_below(twin, lowest);
  }
  return check(state.span);
}

std::optional<Conflict> Skyline::flood(Span valley) {
  Span with_walls = valley;
  int64_t wall = capacity_;
  if (is_joined(valley.begin)) wall = std::min(wall, level_[--with_walls.begin]);
  if (is_joined(valley.end)) wall = std::min(wall, level_[with_walls.end++]);

  bool could_drop_in = false;
  for_each_waiting(valley, [&](State& state) {
    if (state.span.begin < valley.begin || state.span.end > valley.end) return;
    if (state.floor + state.size <= wall) {
      could_drop_in = true;
    } else {
      rule_out_below(state, wall + 1);  // It would float on the flooded part.
    }
  });
  if (could_drop_in) return Conflict{valley.begin, with_walls};
  return raise(valley, wall);
}

std::optional<Conflict> Skyline::raise(Span span, int64_t level) {
  for (int section = span.begin; section < span.end; ++section) set(level_[section], level);
  Span affected = span;
  for_each_waiting(span, [&](State& state) {
    if (state.floor >= level) return;
    set(state.floor, level);
    affected.include(state.span);
  });
  return check(affected);
}

/// In each section, some waiting block must be able to go low enough for the others to fit above it.
std::optional<Conflict> Skyline::check(Span span) {
  work_ += span.width();
  for (int section = span.begin; section < span.end; ++section) {
    if (is_finished(section)) continue;
    const int64_t limit = capacity_ - waiting_bytes_[section];
    const auto goes_low = [&](int block) { return !states_[block].placed && states_[block].lowest_offset() <= limit; };
    if (goes_low(witness_[section])) continue;
    const std::vector<int>& blocks = blocks_in_[section];
    const auto found = std::ranges::find_if(blocks, goes_low);
    work_ += found - blocks.begin();
    if (found == blocks.end()) return explain(section, limit);
    witness_[section] = *found;
  }
  return std::nullopt;
}

/// The section, and for each of its blocks the nearest section that holds it above `limit`.
Conflict Skyline::explain(int section, int64_t limit) {
  Span reason{section, section + 1};
  for_each_waiting(reason, [&](const State& state) {
    if (state.minimum > limit) return;
    for (int distance = 0;; ++distance, ++work_) {
      for (int at : {section - distance, section + distance}) {
        if (at >= state.span.begin && at < state.span.end && level_[at] > limit) return reason.include({at, at + 1});
      }
    }
  });
  return {section, reason};
}

}  // namespace smelt::memory
