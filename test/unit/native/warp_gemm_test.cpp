// The `gemm` kernel where mma.sync is all that there is: without cp.async on sm_75, and with clusters on sm_120.

#include "compiler/support/text.h"
#include "test/unit/native/network.h"

namespace smelt {
namespace {

/// 9 steps along K, in two terms, with a residual.
Task deep_task(Precision precision = Precision::FP16) {
  Network net({1, 56, 9, 7});
  const ValueId x = net.inner();
  const ValueId main = net.conv(net.pool(x, 1, 2, 0), 72, {3, 3});
  return net.largest_task(net.add(main, net.conv(x, 72, {1, 1}, 2)), precision);
}

Candidate gemm(std::map<std::string, int64_t> knobs) { return {BackendId::Native, "gemm", std::move(knobs)}; }

TEST(WarpGemm, OffersAreRight) { check("gemm", deep_task(), "conv 3x3 + conv 1x1", {}, {75, 86, 120}); }

TEST(WarpGemm, TakesEveryLayoutOfWarps) {
  check_on_host(
      deep_task(Precision::BF16),
      {gemm({{"rows", 128}, {"columns", 128}, {"stages", 2}}), gemm({{"rows", 256}, {"columns", 64}, {"stages", 3}}),
       gemm({{"rows", 256}, {"columns", 128}, {"warps", 8}, {"stages", 3}}),
       gemm({{"rows", 128}, {"columns", 256}, {"warps", 8}, {"stages", 2}, {"partials", 3}})},
      80);
  check_on_host(deep_task(), {gemm({{"rows", 128}, {"columns", 128}, {"warps", 8}, {"stages", 2}})}, 75);
}

TEST(WarpGemm, FillsTheLastWaveWith48RowsToAWarp) {
  Network net({32, 256, 14, 14});
  const GpuModel gpu = GpuModel::typical(90).standing_in_for(80);
  const Task task = net.largest_task(net.conv(net.inner(), 256, {3, 3}));
  EXPECT_EQ(native::generate(task, native::guess(task, gpu).value(), gpu).launches[0].blocks, gpu.multiprocessors);
  const std::vector<Candidate> candidates{gemm({{"rows", 96}, {"columns", 128}, {"stages", 2}}),
                                          gemm({{"rows", 48}, {"columns", 128}, {"stages", 2}, {"partials", 2}}),
                                          gemm({{"rows", 192}, {"columns", 128}, {"warps", 8}, {"stages", 2}})};
  for (const int sm : {75, 80}) check_on_host(deep_task(), candidates, sm);
}

TEST(WarpGemm, SplitsKInTwoLaunchesOrInACluster) {
  Network net({1, 96, 5, 3});
  const ValueId x = net.inner();
  const Task task = net.largest_task(net.add(net.conv(x, 96, {3, 3}, 1, 2), x), Precision::TF32);
  const Candidate partials = gemm({{"rows", 64}, {"columns", 32}, {"stages", 2}, {"partials", 4}});
  const native::Kernel kernel = native::generate(task, partials, GpuModel::typical(80));
  EXPECT_EQ(kernel.launches.size(), 2);
  EXPECT_EQ(kernel.workspace_bytes, 4 * 96 * 5 * 3 * 4);
  check_on_host(task, {partials}, 80);
  check_on_host(task, {gemm({{"rows", 64}, {"columns", 64}, {"stages", 2}, {"split", 4}})}, 120);
}

TEST(WarpGemm, AppliesGatesWithAnyNumberOfSteps) {
  for (const int64_t channels : {40, 104, 200}) {
    Network net({3, 8, 5, 5});
    const ValueId x = net.conv(net.caller, channels, {1, 1});
    const Task task = net.largest_task(net.activate(net.conv(net.add(x, net.pool(x, 5, 5, 0)), 40, {1, 1})));
    ASSERT_TRUE(task.graph.nodes[0].is<Map>());
    const Candidate candidate = gemm({{"rows", 64}, {"columns", 64}, {"stages", channels > 64 ? 2 : 1}});
    for (const int sm : {75, 80}) check_on_host(task, {candidate}, sm);
  }
}

TEST(WarpGemm, KeepsWithinEachArchitecturesSharedMemory) {
  Network net({32, 256, 14, 14});
  const Task task = net.largest_task(net.conv(net.inner(), 512, {3, 3}));
  const auto most_on = [&](const GpuModel& gpu) {
    int64_t most = 0;
    for (const Candidate& candidate : native::offer(task, gpu))
      most = std::max(most, native::generate(task, candidate, gpu).launches[0].shared_bytes);
    return most >> 10;
  };
  GpuModel a100 = GpuModel::typical(80);
  EXPECT_LE(most_on(a100), 99) << "untuned, it must run on an L4";
  a100.shared_bytes = 163 << 10;
  EXPECT_GT(most_on(a100), 99);
  EXPECT_LE(most_on(GpuModel::typical(90).standing_in_for(75)), 64);
}

TEST(WarpGemm, NeedsFp16OnTuring) {
  EXPECT_TRUE(offered_by("gemm", deep_task(Precision::BF16), 75).empty());
  EXPECT_TRUE(offered_by("gemm", deep_task(Precision::TF32), 75).empty());
}

/// Changes the source of the kernels that it loads.
class EditingDevice : public HostDevice {
 public:
  EditingDevice(std::string from, std::string to) : from_(std::move(from)), to_(std::move(to)) {}

  Launcher load(const KernelCode& kernel) override {
    KernelCode edited = kernel;
    edited.source = replace_all(kernel.source, from_, to_);
    return HostDevice::load(edited);
  }

 private:
  std::string from_;
  std::string to_;
};

TEST(Emulator, ShowsAPipelineOfTheWrongDepth) {
  const Task task = deep_task();
  const auto rejection = [&](const std::string& ahead) {
    EditingDevice device("kAhead = 2, kLag = 1", "kAhead = " + ahead + ", kLag = 1");
    Inspector inspector(device);
    const std::unique_ptr<Backend> backend = native::make_backend(device, GpuModel::typical(90));
    Trial trial(device, inspector, task);
    trial.learn_expected(build_oracle(*backend, task));
    return trial.measure(backend->build(task, gemm({{"rows", 64}, {"columns", 32}, {"stages", 4}, {"wgmma", 1}})), 0)
        .rejection;
  };
  EXPECT_EQ(rejection("2"), "");
  EXPECT_NE(rejection("3"), "") << "a copy then lands on a stage that wgmma still reads";
}

}  // namespace
}  // namespace smelt
