#include "compiler/plan/memory/search.h"

#include <limits>
#include <random>

#include "compiler/plan/memory/skyline.h"

namespace smelt::memory {
namespace {

/// Conflicts in the shortest run between restarts.
constexpr int64_t kShortestRun = 100;
/// Moves that a restart takes back, per shortest run. A small problem starts anew, and a long one keeps its far parts.
constexpr int64_t kMovesRetracted = 1000;
/// How far from the last move the next is sought at first, in sections.
constexpr int kReach = 128;
/// The most that chance adds to a block's priority, as a share of it.
constexpr double kNoise = 0.35;
/// The share of a section's blame that outlasts a restart.
constexpr double kBlameKept = 0.8;
/// A slack of the whole capacity makes a section this many times less urgent.
constexpr double kSlackWeight = 50;

/// 1, 1, 2, 1, 1, 2, 4, 1, ..., by Knuth's reluctant doubling.
class LubySequence {
 public:
  int64_t next() {
    const int64_t term = term_;
    const bool round_ends = (round_ & -round_) == term_;
    if (round_ends) ++round_;
    term_ = round_ends ? 1 : 2 * term_;
    return term;
  }

 private:
  int64_t round_ = 1;
  int64_t term_ = 1;
};

class Search {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the same problem must give the same packing.
  Search(const Timeline& timeline, int64_t capacity, int64_t work_limit)
      : timeline_(timeline),
        sections_(static_cast<int>(timeline.loads.size())),
        capacity_(capacity),
        work_limit_(work_limit),
        skyline_(timeline, capacity),
        priority_(timeline.blocks.size()),
        blame_(sections_),
        candidate_changes_(sections_ + 1) {}

  SearchResult solve() {
    SearchResult result;
    for (LubySequence lengths; result.outcome == SearchResult::kGaveUp && work() < work_limit_;) {
      const int64_t length = lengths.next();
      restart(length * kMovesRetracted);
      result.outcome = run(length * kShortestRun);
    }
    if (result.outcome == SearchResult::kFits) {
      for (int block = 0; block < std::ssize(timeline_.blocks); ++block) {
        result.packing.offsets.push_back(skyline_.offset(block));
        result.packing.height = std::max(result.packing.height, skyline_.offset(block) + timeline_.blocks[block].size);
      }
    }
    result.work = work();
    return result;
  }

 private:
  static constexpr int kNone = -1;

  struct Move {
    size_t checkpoint;
    Span changed;
    Span reason;         ///< The sections whose state allowed or forced it.
    int placed = kNone;  ///< A placement has an alternative; the other moves are forced.
  };

  struct Branch {
    Span valley;
    int section = kNone;  ///< None where the valley has no candidate.
    double cost = std::numeric_limits<double>::infinity();
  };

  int64_t work() const { return skyline_.work() + work_; }

  void restart(int64_t moves) {
    if (!moves_.empty()) {
      const size_t kept = std::max<int64_t>(0, std::ssize(moves_) - moves);
      skyline_.undo(moves_[kept].checkpoint);
      moves_.resize(kept);
    }
    for (double& blame : blame_) blame *= kBlameKept;
    // Long blocks go low. Half of the runs also favour the large ones.
    const bool by_area = random_() % 2 == 0;
    for (size_t index = 0; index < priority_.size(); ++index) {
      const Block& block = timeline_.blocks[index];
      const double favour = by_area ? static_cast<double>(block.size) : 1;
      priority_[index] = block.span.width() * favour * (1 + kNoise * static_cast<double>(random_() % 1024) / 1024);
    }
    work_ += 3 * std::ssize(priority_);
  }

  SearchResult::Outcome run(int64_t conflicts) {
    while (work() < work_limit_) {
      const Branch branch = choose_branch();
      if (branch.valley.width() == 0) return SearchResult::kFits;
      for (std::optional<Conflict> conflict = advance(branch); conflict;) {
        blame_[conflict->section] += 1;
        const int culprit = jump_back(conflict->reason);
        if (culprit == kNone) return SearchResult::kCannotFit;
        if (--conflicts < 0) return SearchResult::kGaveUp;
        moves_.push_back({skyline_.checkpoint(), timeline_.blocks[culprit].span, conflict->reason});
        conflict = skyline_.defer(culprit);
      }
    }
    return SearchResult::kGaveUp;
  }

  std::optional<Conflict> advance(const Branch& branch) {
    if (branch.section == kNone) {
      moves_.push_back({skyline_.checkpoint(), branch.valley, {branch.valley.begin - 1, branch.valley.end + 1}});
      return skyline_.flood(branch.valley);
    }
    int best = kNone;
    for (int block : skyline_.blocks_in(branch.section)) {
      if (skyline_.is_candidate(block, branch.valley) && (best == kNone || priority_[block] > priority_[best])) {
        best = block;
      }
    }
    work_ += std::ssize(skyline_.blocks_in(branch.section));
    const Span span = timeline_.blocks[best].span;
    moves_.push_back({skyline_.checkpoint(), span, span, best});
    return skyline_.place(best);
  }

  /// Undoes moves up to the last placement that had a part in a conflict, and returns its block. `reason` grows by the
  /// reasons of the moves on the way that had a part too.
  int jump_back(Span& reason) {
    while (!moves_.empty()) {
      const Move move = moves_.back();
      moves_.pop_back();
      skyline_.undo(move.checkpoint);
      if (!move.changed.overlaps(reason)) continue;
      reason.include(move.reason);
      if (move.placed != kNone) return move.placed;
    }
    return kNone;
  }

  /// Staying near the last move keeps each step of a long problem cheap. The valley is empty once all is placed.
  Branch choose_branch() {
    const Span focus = moves_.empty() ? Span{0, sections_} : moves_.back().changed;
    for (int reach = kReach;; reach *= 2) {
      const Span window{std::max(0, focus.begin - reach), std::min(sections_, focus.end + reach)};
      const Branch branch = best_branch_within(window);
      if (branch.valley.width() > 0 || window.width() == sections_) return branch;
    }
  }

  Branch best_branch_within(Span window) {
    Branch best;
    work_ += window.width();
    for (Span flat{.end = window.begin}; flat.end < window.end;) {
      flat = {flat.end, flat.end + 1};
      if (skyline_.is_finished(flat.begin)) continue;
      const int64_t level = skyline_.level(flat.begin);
      while (flat.end < window.end && skyline_.is_joined(flat.end) && skyline_.level(flat.end) == level) ++flat.end;
      if (skyline_.is_joined(flat.begin) && skyline_.level(flat.begin - 1) <= level) continue;
      if (skyline_.is_joined(flat.end) && skyline_.level(flat.end) <= level) continue;
      const Branch branch = best_branch_of(flat);
      if (branch.section == kNone) return branch;
      if (branch.cost < best.cost) best = branch;
    }
    return best;
  }

  Branch best_branch_of(Span valley) {
    Branch best{valley};
    std::fill_n(candidate_changes_.begin() + valley.begin, valley.width() + 1, 0);
    int candidates = 0;
    for (int section = valley.begin; section < valley.end; ++section) {
      candidates += candidate_changes_[section];
      work_ += 2 + std::ssize(skyline_.blocks_from(section));
      for (int block : skyline_.blocks_from(section)) {
        if (!skyline_.is_candidate(block, valley)) continue;
        ++candidates;
        --candidate_changes_[timeline_.blocks[block].span.end];
      }
      if (candidates == 0) continue;
      const auto slack = static_cast<double>(skyline_.slack(section));
      const int choices = candidates + (slack > 0 ? 1 : 0);
      const double cost = choices * (1 + kSlackWeight * slack / capacity_) / (1 + blame_[section]);
      if (cost < best.cost) best = {valley, section, cost};
    }
    return best;
  }

  const Timeline& timeline_;
  int sections_;
  int64_t capacity_;
  int64_t work_limit_;
  Skyline skyline_;
  std::vector<Move> moves_;
  std::vector<double> priority_;
  std::vector<double> blame_;  ///< Per section, its recent conflicts.
  std::vector<int> candidate_changes_;
  std::mt19937_64 random_;  ///< The standard fixes its default seed and its sequence.
  int64_t work_ = 0;
};

}  // namespace

SearchResult search(const Timeline& timeline, int64_t capacity, int64_t work_limit) {
  return Search(timeline, capacity, work_limit).solve();
}

}  // namespace smelt::memory
