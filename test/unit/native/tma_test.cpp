// The `tma` kernel with teams, kept weights, short rows, groups and halos.

#include "test/unit/native/network.h"

namespace smelt {
namespace {

Candidate tma(int64_t rows, int64_t columns, int64_t warpgroups, std::map<std::string, int64_t> knobs) {
  knobs.insert({{"rows", rows}, {"columns", columns}, {"warpgroups", warpgroups}, {"stages", 3}});
  return {BackendId::Native, "tma", std::move(knobs)};
}

TEST(TmaTeams, TakeTilesInTurn) {
  Network net({1, 8, 64 * 270 + 5});
  const ValueId x = net.inner();
  check_on_host(net.largest_task(net.activate(net.conv(x, 64, {1}))),
                {tma(64, 32, 1, {{"teams", 3}, {"keeps", 1}}), tma(64, 64, 1, {{"teams", 2}, {"multicast", 2}})});
}

TEST(TmaGroups, TakeWindowsOfShortRows) {
  Network net({2, 96, 25, 23});
  check_on_host(net.largest_task(net.activate(net.conv(net.inner(), 96, {3, 3}, 2, 3))), {tma(128, 32, 2, {})});
}

TEST(TmaGroups, TakeColumnsThatFillNoWholeSet) {
  for (const int64_t groups : {1, 3}) {
    Network net({1, 48, 9, 10});
    check_on_host(net.largest_task(net.activate(net.conv(net.inner(), 72, {3, 3}, 1, groups))),
                  {tma(128, 64, 2, {{"halo", 32}})});
  }
}

TEST(TmaHalo, TakesRaggedPatchesWithEachLengthOfRow) {
  Network net({2, 96, 9, 17});
  const ValueId x = net.inner();
  check_on_host(net.largest_task(net.add(net.conv(x, 96, {3, 2}, 1, 1, 2), x)),
                {tma(256, 64, 2, {{"halo", 64}}), tma(64, 32, 1, {{"halo", 128}, {"keeps", 1}, {"teams", 2}}),
                 tma(384, 64, 3, {{"halo", 32}, {"multicast", 2}})});
}

TEST(TmaHalo, TakesAVolumeOfGroupsInTf32) {
  Network net({1, 32, 4, 9, 10});
  check_on_host(net.largest_task(net.activate(net.conv(net.inner(), 64, {3, 3, 3}, 1, 2)), Precision::TF32),
                {tma(128, 32, 2, {{"halo", 64}, {"keeps", 1}})});
}

TEST(TmaHalo, TakesLinesAndFewColumns) {
  for (const Shape& shape : {Shape{2, 24, 301}, Shape{1, 24, 2, 301}}) {
    Network net(shape);
    const Dims size = shape.size() == 3 ? Dims{7} : Dims{2, 5};
    check_on_host(net.largest_task(net.activate(net.conv(net.inner(), 8, size, 1, 1, 3)), Precision::BF16),
                  {tma(128, 32, 2, {{"halo", 64}}), tma(128, 32, 1, {{"halo", 32}})});
  }
}

TEST(TmaHalo, IsOfferedForLargeImagesOfStrideOne) {
  const auto has_halo = [](int64_t side, int64_t stride) {
    Network net({1, 96, side, side});
    const std::vector<Candidate> all = offered_by("tma", net.largest_task(net.conv(net.inner(), 32, {3, 3}, stride)));
    return std::ranges::any_of(all, [](const Candidate& candidate) { return candidate.knobs.contains("halo"); });
  };
  EXPECT_TRUE(has_halo(270, 1));
  EXPECT_FALSE(has_halo(270, 2));
  EXPECT_FALSE(has_halo(14, 1));
}

}  // namespace
}  // namespace smelt
