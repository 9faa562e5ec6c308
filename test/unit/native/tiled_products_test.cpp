// The `gemm` kernel beyond one matrix on the tensor cores: batches of matrices, and floats that stay whole.

#include "compiler/backends/native/fallback.h"
#include "test/unit/native/network.h"

namespace smelt {
namespace {

Candidate gemm(std::map<std::string, int64_t> knobs) { return {BackendId::Native, "gemm", std::move(knobs)}; }

/// a b^T + c, of the caller's tensors.
Task batch_task(const Shape& a, const Shape& b, Precision precision) {
  Graph graph;
  const ValueId left = graph.add_input("a", DType::F32, a);
  const ValueId right = transpose(graph, graph.add_input("b", DType::F32, b), {0, 1, 3, 2});
  const ValueId product = graph.add(MatMul{}, {left, right});
  const ValueId addend = graph.add_input("c", DType::F32, graph[product].shape);
  graph.outputs = {{"y", elementwise(graph, {product, addend}, [](const Index& e) { return e[0] + e[1]; })}};
  for (const Group& group :
       propose_groups(run_passes(graph, pipeline(graph, {precision})), precision == Precision::TF32)) {
    if (group.nodes.size() == 2 && group.task.graph.nodes[0].is<MatMul>()) return group.task;
  }
  return {};
}

TEST(BatchedGemm, BroadcastsEitherFactor) {
  const Task task = batch_task({2, 1, 130, 200}, {1, 3, 136, 200}, Precision::FP16);
  for (const int sm : {75, 90}) check_on_host(task, {offered_by("gemm", task, sm).at(0)}, sm);
}

TEST(BatchedGemm, SplitsK) {
  const Task task = batch_task({3, 2, 35, 2400}, {3, 2, 40, 2400}, Precision::TF32);
  check_on_host(task, {gemm({{"rows", 64}, {"columns", 32}, {"stages", 2}, {"partials", 3}})}, 80);
  check_on_host(task, {gemm({{"rows", 64}, {"columns", 32}, {"stages", 3}, {"split", 2}})}, 90);
}

TEST(BatchedGemm, LeavesTinyMatricesAlone) {
  EXPECT_TRUE(offered_by("gemm", batch_task({64, 64, 4, 72}, {64, 64, 8, 72}, Precision::FP16)).empty());
}

Task float_task(Precision precision) {
  Network net({2, 52, 13, 12});
  const ValueId x = net.inner();
  return net.largest_task(net.add(net.conv(net.pool(x, 1, 1, 0), 72, {3, 3}), net.conv(x, 72, {1, 1})), precision);
}

TEST(FmaGemm, OffersAreRight) {
  check("gemm", float_task(Precision::FP32), "conv 1x1 + conv 3x3", {}, {90});
  const Task on_turing = float_task(Precision::TF32);
  check_on_host(on_turing, {offered_by("gemm", on_turing, 75).at(0)}, 75);
}

TEST(FmaGemm, TakesWideTilesAndEveryDepth) {
  const auto tile = [](int64_t rows, int64_t warps, int64_t stages) {
    return gemm({{"fma", 1}, {"rows", rows}, {"columns", 128}, {"warps", warps}, {"stages", stages}});
  };
  check_on_host(float_task(Precision::FP32), {tile(128, 8, 2), tile(128, 8, 3), tile(48, 4, 2), tile(64, 4, 3)}, 80);
}

TEST(FmaGemm, TakesAStemOfThreeChannels) {
  Network net({1, 3, 100, 100});
  const Task task = net.largest_task(net.activate(net.conv(net.caller, 32, {7, 7}, 2)), Precision::FP32);
  check_on_host(task, {offered_by("gemm", task).at(0)});
}

TEST(FmaGemm, CompetesWithFoldAndCountsAsAFallback) {
  const Task task = batch_task({2, 2, 128, 320}, {2, 2, 128, 320}, Precision::FP32);
  for (const Candidate& candidate : offered_by("gemm", task)) EXPECT_TRUE(candidate.knobs.contains("fma"));
  EXPECT_EQ(native::guess(task, GpuModel::typical(90)).value_or(Candidate()).engine, "gemm");
  EXPECT_FALSE(offered_by("fold", task).empty());
  EXPECT_TRUE(offered_by("tma", task).empty());
  EXPECT_TRUE(native::why_fallback(task, GpuModel::typical(90), Precision::FP32).has_value());
}

}  // namespace
}  // namespace smelt
