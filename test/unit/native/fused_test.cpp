// The kernels for products and chains, on shapes that fill no tile. Each runs on the CPU, through the tuner's checks.

#include "compiler/backends/native/product.h"
#include "test/unit/native/network.h"

namespace smelt {
namespace {

TEST(Gemm, AddsAStridedShortcutAndSplitsK) {
  Network net({2, 136, 9, 7});
  const ValueId x = net.inner();
  const ValueId main = net.conv(net.pool(x, 1, 2, 0), 40, {3, 3});
  const Task task = net.largest_task(net.add(main, net.conv(x, 40, {1, 1}, 2)));
  check("gemm", task, "conv 3x3 + conv 1x1",
        {{{"rows", 128}, {"columns", 64}, {"split", 2}, {"stages", 2}, {"wgmma", 1}}});
}

TEST(Gemm, JoinsOnlyProductsThatAreAdded) {
  Network net({1, 16, 4, 4});
  const ValueId x = net.inner();
  EXPECT_FALSE(net.largest_task(net.subtract(net.conv(x, 8, {1, 1}), net.conv(x, 8, {1, 1}))).is_chain());
}

TEST(Gemm, TakesNoMapBeyondItsEpilogue) {
  Network net({2, 16, 4, 4});
  const ValueId x = net.inner();
  const Task task = net.largest_task(net.multiply(x, net.activate(net.conv(net.pool(x, 4, 4, 0), 16, {1, 1}))));
  EXPECT_EQ(task.summary(), "conv 1x1 2x16x1x1 -> 2x16x1x1 f16");
}

TEST(Gemm, AppliesGatesAsItReads) {
  Network net({3, 8, 5, 5});
  const ValueId x = net.conv(net.caller, 200, {1, 1});
  const Task task = net.largest_task(net.activate(net.conv(net.add(x, net.pool(x, 5, 5, 0)), 40, {1, 1})));
  EXPECT_TRUE(task.graph.nodes[0].is<Map>());
  check("gemm", task, "conv 1x1 3x200x5x5", {{{"rows", 128}, {"columns", 64}, {"stages", 2}, {"wgmma", 1}}});
}

TEST(Gemm, UpsamplesWithoutMultiplyingZeros) {
  Network net({2, 40, 3, 5, 7});
  const Task task = net.largest_task(net.activate(net.upsample(net.inner(), 24, {2, 1, 3})));
  EXPECT_EQ(native::product_of(task, GpuModel::typical(90)).value_or(native::Product()).columns, 24 * 6);
  check("gemm", task, "conv 2x1x3", {{{"rows", 128}, {"columns", 64}, {"stages", 1}, {"wgmma", 1}}});
}

TEST(Gemm, UpsamplesOnePixel) {
  Network net({1, 136, 1, 1});
  check("gemm", net.largest_task(net.upsample(net.inner(), 8, {4, 4}), Precision::TF32), "conv 4x4");
}

TEST(Gemm, UpsamplesWithOutputPadding) {
  Network net({1, 16, 5, 3});
  check("gemm", net.largest_task(net.upsample(net.inner(), 16, {2, 2}, 1)), "conv 2x2 1x16x5x3 -> 1x16x11x7");
}

TEST(Gemm, MultipliesTf32) {
  Network net({1, 40, 9, 7});
  const ValueId x = net.inner();
  check("gemm", net.largest_task(net.add(net.conv(x, 40, {3, 2}), x), Precision::TF32), "conv 3x2");
}

TEST(Tma, TakesWindowsAndAMatrix) {
  Network net({5, 56, 23, 19});
  const ValueId x = net.inner();
  const ValueId main = net.conv(x, 96, {3, 2}, 2, 1, 2);
  const Task task = net.largest_task(net.add(main, net.conv(net.pool(x, 1, 2, 0), 96, {1, 1})), Precision::BF16);
  check("tma", task, "conv 3x2 + conv 1x1", {{{"rows", 192}, {"columns", 192}, {"warpgroups", 3}, {"stages", 3}}});
}

TEST(Tma, SplitsKOfAVolumeInTf32) {
  Network net({1, 64, 9, 8, 8});
  const ValueId x = net.inner();
  check("tma", net.largest_task(net.activate(net.conv(x, 64, {1, 3, 2})), Precision::TF32), "conv 1x3x2",
        {{{"rows", 128}, {"columns", 64}, {"warpgroups", 2}, {"split", 2}, {"stages", 3}}});
}

TEST(Tma, StaysForSeveralTiles) {
  Network net({1, 32, 9000});
  const ValueId x = net.inner();
  const Task task = net.largest_task(net.add(net.conv(x, 32, {1}), x));
  check_on_host(task, {{BackendId::Native, "tma", {{"rows", 64}, {"columns", 32}, {"warpgroups", 1}, {"stages", 1}}}});
}

TEST(Tma, MulticastsToABlockThatRunsOutOfTiles) {
  Network net({1, 96, 134 * 64 + 5});
  const ValueId x = net.inner();
  const Task task = net.largest_task(net.add(net.conv(x, 96, {1}), x));
  const std::map<std::string, int64_t> knobs{
      {"rows", 64}, {"columns", 64}, {"warpgroups", 1}, {"stages", 3}, {"multicast", 2}};
  check_on_host(task, {{BackendId::Native, "tma", knobs}});
}

TEST(Tma, SplitsATileOf96Columns) {
  Network net({1, 512, 70});
  const std::map<std::string, int64_t> knobs{
      {"rows", 64}, {"columns", 96}, {"warpgroups", 1}, {"stages", 2}, {"split", 4}};
  check_on_host(net.largest_task(net.activate(net.conv(net.inner(), 192, {1}))), {{BackendId::Native, "tma", knobs}});
}

Candidate chained(std::map<std::string, int64_t> knobs) {
  knobs["rows"] = 64 * knobs.at("warpgroups");
  return {BackendId::Native, "tma", std::move(knobs)};
}

TEST(Tma, ChainsAConvToManyColumns) {
  Network net({3, 48, 21, 23});
  const ValueId x = net.inner();
  const ValueId middle = net.activate(net.conv(x, 40, {3, 3}));
  const Task task = net.chain(net.add(net.conv(middle, 136, {1, 1}), net.conv(x, 136, {1, 1}, 1, 2)));
  check_on_host(task,
                {chained({{"middle", 64},
                          {"columns", 64},
                          {"warpgroups", 1},
                          {"teams", 2},
                          {"keeps", 1},
                          {"halo", 128},
                          {"stages", 2}}),
                 chained({{"middle", 64}, {"columns", 96}, {"warpgroups", 3}, {"stages", 2}, {"weight_stages", 3}})});
}

TEST(Tma, ChainsAWideMiddleInChunks) {
  Network net({1, 72, 200});
  const ValueId x = net.inner();
  const Task task = net.chain(net.add(net.conv(net.activate(net.conv(x, 168, {1})), 72, {1}), x), Precision::BF16);
  check_on_host(task,
                {chained({{"middle", 96}, {"columns", 96}, {"warpgroups", 2}, {"stages", 2}, {"weight_stages", 2}}),
                 chained({{"middle", 64}, {"columns", 160}, {"warpgroups", 2}, {"keeps", 1}, {"stages", 3}})});
}

TEST(Tma, TakesTurnsAtTheTilesOfAChain) {
  Network net({1, 8, 64 * 11 - 9});
  const Task task = net.chain(net.conv(net.activate(net.conv(net.inner(), 56, {1})), 8, {1}));
  GpuModel small = GpuModel::typical(90);
  small.multiprocessors = 2;
  check_on_host(
      task,
      {chained({{"middle", 32}, {"columns", 32}, {"warpgroups", 1}, {"teams", 3}, {"keeps", 1}, {"stages", 3}}),
       chained({{"middle", 32}, {"columns", 32}, {"warpgroups", 2}, {"stages", 2}, {"weight_stages", 3}})},
      small);
}

TEST(Patch, RunsAStemFromTheCallersTensor) {
  Network net({2, 3, 37, 30});
  const Task task = net.largest_task(net.pool(net.activate(net.conv(net.caller, 40, {7, 7}, 2)), 3, 2, 1));
  EXPECT_EQ(task.operands[0].kind, Operand::Kind::Caller);
  check("patch", task, "conv 4x4 + pool 3x3", {}, {75, 90});
}

TEST(Patch, PoolsAStemsLinesAsItMultipliesThem) {
  for (const auto& [pad, precision] : {std::pair(1, Precision::FP16), std::pair(0, Precision::BF16)}) {
    Network net({1, 3, 13, 221});
    const ValueId pooled = net.pool(net.conv(net.caller, 72, {7, 7}, 2), 3, 2, pad);
    const auto knobs = [](int64_t columns, int64_t height) {
      return Candidate{BackendId::Native, "patch", {{"wgmma", 1}, {"columns", columns}, {"height", height}}};
    };
    check_on_host(net.largest_task(net.activate(pooled), precision), {knobs(112, 3), knobs(48, 4)});
  }
}

TEST(Patch, PoolsAStemOfOneChannel) {
  Network net({1, 1, 9, 40});
  check("patch", net.largest_task(net.pool(net.activate(net.conv(net.caller, 64, {7, 7}, 2)), 3, 2, 1)),
        "conv 4x4 + pool");
}

TEST(Patch, RunsAnInvertedResidualBlock) {
  Network net({2, 24, 11, 9});
  const ValueId x = net.inner();
  const ValueId wide = net.activate(net.depthwise(net.activate(net.conv(x, 80, {1, 1})), {3, 3}));
  check("patch", net.largest_task(net.add(net.conv(wide, 24, {1, 1}), x)), "conv 1x1 + conv 3x3 + conv 1x1",
        {{{"height", 11}, {"width", 9}, {"chunks", 3}, {"warps", 4}}}, {75, 90});
}

TEST(Patch, ExpandsIntoAStridedWindow) {
  Network net({1, 40, 13, 18});
  const Task task = net.largest_task(
      net.activate(net.depthwise(net.activate(net.conv(net.inner(), 88, {1, 1})), {5, 5}, 2)), Precision::BF16);
  check("patch", task, "conv 1x1 + conv 5x5",
        {{{"height", 4}, {"width", 5}, {"chunks", 2}, {"warps", 4}},
         {{"height", 7}, {"width", 9}, {"chunks", 3}, {"warps", 2}}});
}

TEST(Patch, ProjectsADilatedWindow) {
  Network net({1, 424, 7, 6});
  const Task task = net.largest_task(net.conv(net.activate(net.depthwise(net.inner(), {3, 2}, 1, 2)), 136, {1, 1}));
  check("patch", task, "conv 3x2 + conv 1x1", {{{"height", 7}, {"width", 6}, {"chunks", 14}, {"warps", 2}}});
}

TEST(Patch, RunsAThinConvolutionAlone) {
  Network net({1, 24, 15, 10});
  check("patch", net.largest_task(net.activate(net.conv(net.inner(), 40, {3, 3}, 2))), "conv 3x3 1x24");
}

TEST(Brick, AddsAResidual) {
  Network net({1, 24, 3, 9, 19});
  const ValueId x = net.inner();
  check("brick", net.largest_task(net.add(net.conv(x, 24, {1, 3, 1}), x)), "conv 1x3x1",
        {{{"depth", 2}, {"height", 8}, {"rows", 4}, {"columns", 32}},
         {{"depth", 4}, {"height", 8}, {"rows", 8}, {"columns", 16}}});
}

TEST(Brick, ReadsOneChannelOfTheCallers) {
  Network net({2, 1, 5, 6, 7});
  const Task task = net.largest_task(net.conv(net.caller, 8, {2, 3, 4}, 1, 1, 2), Precision::BF16);
  EXPECT_EQ(task.operands[0].kind, Operand::Kind::Caller);
  check("brick", task, "conv 2x3x4");
}

TEST(Brick, PadsAfterItsPrologue) {
  Network net({1, 40, 2, 3, 17});
  const ValueId x = net.inner();
  const Task task = net.largest_task(net.add(net.conv(net.activate(x), 40, {3, 1, 2}), x));
  EXPECT_TRUE(task.graph.nodes[0].is<Map>());
  check("brick", task, "conv 3x1x2", {}, {75, 90});
}

TEST(Brick, TakesAnImagesChannelsInSteps) {
  Network net({2, 72, 19, 17});
  const ValueId x = net.inner();
  const auto brick = [](int64_t rows, int64_t channels) {
    return Candidate{BackendId::Native,
                     "brick",
                     {{"depth", 1}, {"height", 32}, {"rows", rows}, {"columns", 32}, {"channels", channels}}};
  };
  const Task task = net.largest_task(net.activate(net.conv(x, 24, {3, 3})));
  check_on_host(task, {brick(8, 32)}, 90);
  check_on_host(task, {brick(4, 16)}, 75);
  EXPECT_TRUE(offered_by("brick", task).empty());
}

TEST(Brick, TakesALargeImageAfterItsPrologue) {
  Network net({1, 40, 257, 256});
  const Task task = net.largest_task(net.conv(net.activate(net.caller), 8, {2, 1}));
  ASSERT_TRUE(task.graph.nodes[0].is<Map>());
  check_on_host(task, {offered_by("brick", task).at(0)});
}

TEST(Excite, GatesAnImage) {
  Network net({2, 8, 5, 7});
  const ValueId x = net.pool(net.conv(net.caller, 104, {1, 1}), 1, 1, 0);
  const ValueId gates = net.activate(net.conv(net.activate(net.conv(net.mean(x), 24, {1, 1})), 104, {1, 1}));
  check("excite", net.largest_task(net.multiply(x, gates)), "reduce + conv 1x1 + conv 1x1 2x104x5x7 -> 2x104x5x7");
  check("excite", net.largest_task(gates), "reduce + conv 1x1 + conv 1x1 2x104x5x7 -> 2x104x1x1", {}, {75, 90});
}

TEST(Excite, IsNoGuessWhereItNeedsACluster) {
  Network net({1, 8, 3, 3});
  const ValueId x = net.pool(net.conv(net.caller, 1152, {1, 1}), 1, 1, 0);
  const Task task = net.largest_task(net.conv(net.activate(net.conv(net.mean(x), 48, {1, 1})), 1152, {1, 1}));
  EXPECT_FALSE(offered_by("excite", task).empty());
  EXPECT_FALSE(native::guess(task, GpuModel::typical(90)).has_value());
}

}  // namespace
}  // namespace smelt
