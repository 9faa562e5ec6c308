#include "compiler/plan/memory/packing.h"

#include <gmock/gmock.h>

#include "compiler/plan/memory/search.h"
#include "compiler/support/error.h"
#include "test/unit/memory/problems.h"

namespace smelt::memory {
namespace {

using testing::ElementsAre;
using testing::Optional;

int64_t greedy_height(Problem problem) {
  problem.effort = 0;
  return pack(problem).height;
}

/// Whether the buffers from `offsets.size()` on fit, by trying every offset for each.
bool fits_by_brute_force(const std::vector<Buffer>& buffers, int64_t capacity, std::vector<int64_t>& offsets) {
  if (offsets.size() == buffers.size()) return true;
  const Buffer& next = buffers[offsets.size()];
  for (int64_t offset = 0; offset + next.size <= capacity; ++offset) {
    bool free = true;
    for (size_t i = 0; free && i < offsets.size(); ++i) {
      free = buffers[i].upper <= next.lower || next.upper <= buffers[i].lower ||
             offsets[i] + buffers[i].size <= offset || offset + next.size <= offsets[i];
    }
    if (!free) continue;
    offsets.push_back(offset);
    if (fits_by_brute_force(buffers, capacity, offsets)) return true;
    offsets.pop_back();
  }
  return false;
}

/// Every time is filled to exactly `load` bytes, which is where packings above the lower bound are to be found.
Problem full_problem(int times, int64_t load, uint64_t seed) {
  std::mt19937_64 random(seed);
  Problem problem;
  std::vector<int64_t> free(times, load);
  for (int time = 0; time < times; ++time) {
    while (free[time] > 0) {
      const int upper = std::min<int>(times, time + 1 + random() % 4);
      const int64_t size = std::min<int64_t>(free[time], 1 + random() % 4);
      for (int at = time; at < upper; ++at) free[at] -= size;
      problem.buffers.push_back({time, upper, size});
    }
  }
  return problem;
}

TEST(Packing, ReusesBytesOnceALifetimeEnds) {
  const Problem problem{{{0, 2, 100}, {1, 3, 50}, {2, 4, 100}}};
  EXPECT_EQ(lower_bound(problem), 150);
  EXPECT_THAT(pack(problem).offsets, ElementsAre(0, 100, 0));
}

TEST(Packing, TakesEmptyProblemsAndBuffers) {
  EXPECT_EQ(pack({}).height, 0);
  const Packing packing = pack({{{0, 5, 0}, {2, 2, 64}, {0, 5, 32}}});
  EXPECT_THAT(packing.offsets, ElementsAre(0, 0, 0));
  EXPECT_EQ(packing.height, 64);
}

TEST(Packing, UsesAll64BitsAndRefusesMore) {
  constexpr int64_t kHuge = int64_t{1} << 62;
  EXPECT_EQ(pack({{{INT64_MIN, 1, kHuge}, {0, INT64_MAX, kHuge - 1}, {1, 2, kHuge}}}).height, INT64_MAX);
  EXPECT_THROW(pack({{{0, 1, kHuge}, {0, 1, kHuge}}}), InputError);
}

TEST(Packing, AgreesWithBruteForce) {
  int above_lower_bound = 0;
  for (int round = 0; round < 6000; ++round) {
    const int64_t load = 4 + round % 4;
    const Problem problem = full_problem(9, load, round);
    const SearchResult result = search(Timeline(problem.buffers), load, 100'000'000);
    if (result.outcome == SearchResult::kFits) {
      ASSERT_EQ(validate(problem, result.packing), std::nullopt);
      ASSERT_EQ(result.packing.height, load);
      continue;
    }
    ASSERT_EQ(result.outcome, SearchResult::kCannotFit);
    const Packing lowest = pack(problem);
    ASSERT_EQ(lowest.proven_bound, lowest.height);
    std::vector<int64_t> offsets;
    ASSERT_FALSE(fits_by_brute_force(problem.buffers, std::max(load, lowest.height - 1), offsets)) << round;
    ++above_lower_bound;
  }
  EXPECT_GE(above_lower_bound, 10);
}

TEST(Packing, SolvesJigsawsThatGreedyCannot) {
  for (int seed = 0; seed < 5; ++seed) {
    Problem problem = jigsaw_problem(300, 100'000, seed);
    problem.capacity = 100'000;
    EXPECT_GT(greedy_height(problem), 100'000);
    EXPECT_EQ(pack(problem).height, 100'000);
  }
}

TEST(Packing, ComesWithinOnePercentOnNetworks) {
  for (int steps : {100, 300, 1000, 30'000}) {
    const Problem problem = network_problem(steps, 0);
    const Packing packing = pack(problem);
    EXPECT_LE(packing.height, lower_bound(problem) * 101 / 100) << steps;
    EXPECT_TRUE(std::ranges::all_of(packing.offsets, [](int64_t offset) { return offset % 256 == 0; }));
  }
}

TEST(Packing, FallsBackOnTheBestFoundAndClaimsNoProof) {
  Problem problem = jigsaw_problem(300, 100'000, 0);
  problem.capacity = 100'000;
  problem.effort = 1e-5;
  const Packing packing = pack(problem);
  EXPECT_GT(packing.height, 100'000);
  EXPECT_EQ(packing.proven_bound, 100'000);
  EXPECT_EQ(pack(problem).offsets, packing.offsets);
}

TEST(Validator, NamesEachKindOfFault) {
  const Problem problem{{{0, 2, 10}, {1, 3, 4}, {2, 4, 10}}};
  EXPECT_EQ(validate(problem, {{0, 10, 0}, 14}), std::nullopt);
  EXPECT_THAT(validate(problem, {{0, 9, 13}, 23}), Optional(std::string("buffers 0 and 1 share bytes at time 1")));
  EXPECT_THAT(validate(problem, {{0, 12, 10}, 20}), Optional(std::string("buffers 1 and 2 share bytes at time 2")));
  EXPECT_THAT(validate(problem, {{0, 10, 0}, 13}), Optional(std::string("the height is 14, not 13")));
  EXPECT_THAT(validate(problem, {{0, -4, 0}, 10}), Optional(std::string("buffer 1 has the offset -4")));
  EXPECT_THAT(validate(problem, {{0, 10}, 14}), Optional(std::string("2 offsets for 3 buffers")));
}

}  // namespace
}  // namespace smelt::memory
