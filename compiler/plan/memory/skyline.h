#pragma once

#include <utility>

#include "compiler/plan/memory/timeline.h"

namespace smelt::memory {

/// A dead end.
struct Conflict {
  int section = 0;  ///< Where it showed.
  Span reason;      ///< The sections whose state alone leads to it.
};

/// A packing in progress, built from the bottom up, whose moves can be undone. Each section has a level: what is below
/// is settled, and the blocks still waiting go above.
///
///     |  +-----+           +----+
///     |  |  b  |  valley   | c  |     A block can go at the valley's level only if it lies between the walls.
///     |--+-----+-----------+----+
///     |           a             |
///     +-------------------------+--> sections
///
/// The moves keep to packings in which no block could drop into a lower gap. Whatever fits has such a packing too: drop
/// blocks until none can drop.
///
/// A move returns a Conflict where it leaves no such packing. It must then be undone.
class Skyline {
 public:
  /// No section's load is above `capacity`.
  Skyline(const Timeline& timeline, int64_t capacity);

  /// Puts a block on the skyline, which is flat along its span.
  std::optional<Conflict> place(int block);
  /// The alternative to `place`: the block, and any twin of it, must go higher.
  std::optional<Conflict> defer(int block);
  /// Gives up a valley that has no candidate, by raising it to its lower wall.
  std::optional<Conflict> flood(Span valley);

  size_t checkpoint() const { return trail_.size(); }
  void undo(size_t checkpoint);

  /// Whether a waiting block lives in both this section and the one before.
  bool is_joined(int section) const { return crossing_[section] > 0; }
  bool is_finished(int section) const { return waiting_bytes_[section] == 0; }
  int64_t level(int section) const { return level_[section]; }
  /// The bytes that this section can still leave unused.
  int64_t slack(int section) const { return capacity_ - level_[section] - waiting_bytes_[section]; }
  /// Whether a block that overlaps the valley may go at its level.
  bool is_candidate(int block, Span valley) const {
    const State& state = states_[block];
    return !state.placed && state.span.begin >= valley.begin && state.span.end <= valley.end &&
           state.minimum <= state.floor;
  }
  const std::vector<int>& blocks_in(int section) const { return blocks_in_[section]; }
  const std::vector<int>& blocks_from(int section) const { return blocks_from_[section]; }
  int64_t offset(int placed_block) const { return states_[placed_block].floor; }

  /// Elements visited so far: a measure of time that is the same on every machine.
  int64_t work() const { return work_; }

 private:
  struct State : Block {
    int64_t placed = 0;
    int64_t floor = 0;    ///< The highest level along its span.
    int64_t minimum = 0;  ///< Offsets below this are ruled out, whatever the floor.

    int64_t lowest_offset() const { return std::max(floor, minimum); }
  };

  void set(int64_t& variable, int64_t value);
  void rule_out_below(State& state, int64_t offset);
  template <typename Visit>
  void for_each_waiting(Span span, const Visit& visit);
  std::optional<Conflict> raise(Span span, int64_t level);
  std::optional<Conflict> check(Span span);
  Conflict explain(int section, int64_t limit);

  int64_t capacity_;
  std::vector<State> states_;
  std::vector<std::vector<int>> blocks_in_;
  std::vector<std::vector<int>> blocks_from_;
  std::vector<int64_t> level_;
  std::vector<int64_t> waiting_bytes_;
  std::vector<int64_t> crossing_;
  std::vector<int> witness_;  ///< Per section, the block that passed `check` last time and most likely will again.
  std::vector<std::pair<int64_t*, int64_t>> trail_;
  int64_t work_ = 0;
};

}  // namespace smelt::memory
