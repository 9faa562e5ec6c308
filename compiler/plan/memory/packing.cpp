#include "compiler/plan/memory/packing.h"

#include <algorithm>
#include <numeric>

#include "compiler/plan/memory/greedy.h"
#include "compiler/plan/memory/search.h"
#include "compiler/support/checked.h"

namespace smelt::memory {
namespace {

/// The search does some hundreds of millions of these units in a second.
constexpr double kWorkToLower = 2e8;
constexpr double kWorkToFit = 1.5e9;
/// A problem with more would take hundreds of megabytes to search, and more work than is allowed.
constexpr int64_t kMostLinks = 5'000'000;

bool takes_room(const Buffer& buffer) { return buffer.size > 0 && buffer.lower < buffer.upper; }

/// Buffers that are packed apart from the rest. Sizes are in units of what divides them all.
struct Part {
  std::vector<size_t> indices;
  Timeline timeline;
  Packing best;
};

/// Lowers the parts' packings, and keeps what is proved on the way.
class Improver {
 public:
  Improver(std::vector<Part>& parts, int64_t bound) : parts_(parts), bound_(bound) {}

  int64_t bound() const { return bound_; }

  /// Whether every part was brought within `target`.
  bool fit(int64_t target, double work) {
    if (target < bound_) return false;
    for (Part& part : parts_) {
      if (part.best.height <= target) continue;
      if (part.timeline.links > kMostLinks) return false;
      SearchResult result = search(part.timeline, target, static_cast<int64_t>(std::min(work, 1e18)));
      work -= static_cast<double>(result.work);
      if (result.outcome == SearchResult::kCannotFit) bound_ = target + 1;
      if (result.outcome != SearchResult::kFits) return false;
      part.best = std::move(result.packing);
    }
    return true;
  }

  /// Aims at `goal`, which can usually be reached, and else bisects between that and the best packing.
  void lower(int64_t goal, double work) {
    constexpr int kBisections = 8;
    if (fit(std::max(goal, bound_), work / 3)) return;
    for (int i = 0; i < kBisections; ++i) {
      goal = std::max(goal, bound_);
      if (height() <= goal) return;
      // Most problems that miss the goal miss it narrowly, so the first try is close to it.
      const int64_t target = goal + (i == 0 ? std::min(goal / 128, (height() - goal) / 2) : (height() - goal) / 2);
      if (!fit(target, work * 2 / 3 / kBisections)) goal = target + 1;
    }
  }

 private:
  int64_t height() const {
    int64_t height = 0;
    for (const Part& part : parts_) height = std::max(height, part.best.height);
    return height;
  }

  std::vector<Part>& parts_;
  int64_t bound_;
};

/// `pack`, for buffers that all take room and whose sizes have no common factor.
Packing pack_reduced(const Problem& problem, int64_t bound) {
  const int64_t goal = std::max(bound, problem.capacity.value_or(0));
  std::vector<Part> parts;
  for (std::vector<size_t>& indices : independent_parts(problem.buffers)) {
    std::vector<Buffer> buffers;
    for (size_t index : indices) buffers.push_back(problem.buffers[index]);
    parts.push_back({std::move(indices), Timeline(buffers), pack_greedily(buffers, goal)});
  }

  Improver improver(parts, bound);
  if (!problem.capacity || !improver.fit(*problem.capacity, kWorkToFit * problem.effort)) {
    improver.lower(goal, kWorkToLower * problem.effort);
  }

  Packing packing{.offsets = std::vector<int64_t>(problem.buffers.size()), .proven_bound = improver.bound()};
  for (const Part& part : parts) {
    for (size_t i = 0; i < part.indices.size(); ++i) packing.offsets[part.indices[i]] = part.best.offsets[i];
  }
  return packing;
}

}  // namespace

int64_t lower_bound(const Problem& problem) {
  int64_t peak = 0;
  std::vector<std::pair<int64_t, int64_t>> changes;  // At one time, releases sort first.
  for (const Buffer& buffer : problem.buffers) {
    SMELT_CHECK(buffer.size >= 0 && buffer.lower <= buffer.upper);
    peak = std::max(peak, buffer.size);
    if (!takes_room(buffer)) continue;
    changes.emplace_back(buffer.lower, buffer.size);
    changes.emplace_back(buffer.upper, -buffer.size);
  }
  std::ranges::sort(changes);
  int64_t live = 0;
  for (const auto& [time, change] : changes) {
    live = checked_add(live, change);
    peak = std::max(peak, live);
  }
  return peak;
}

Packing pack(const Problem& problem) {
  const int64_t bound = lower_bound(problem);
  int64_t unit = 0;
  for (const Buffer& buffer : problem.buffers) unit = std::gcd(unit, buffer.size);
  unit = std::max<int64_t>(unit, 1);

  Problem reduced{.effort = problem.effort};
  if (problem.capacity) reduced.capacity = floor_div(*problem.capacity, unit);
  for (const Buffer& buffer : problem.buffers) {
    if (takes_room(buffer)) reduced.buffers.push_back({buffer.lower, buffer.upper, buffer.size / unit});
  }
  const Packing found = pack_reduced(reduced, bound / unit);

  Packing packing{.proven_bound = checked_mul(found.proven_bound, unit)};
  auto next = found.offsets.begin();
  for (const Buffer& buffer : problem.buffers) {
    packing.offsets.push_back(takes_room(buffer) ? checked_mul(*next++, unit) : 0);
    packing.height = std::max(packing.height, checked_add(packing.offsets.back(), buffer.size));
  }
  if (const auto fault = validate(problem, packing)) throw InternalError("the memory plan is wrong: {}", *fault);
  return packing;
}

}  // namespace smelt::memory
