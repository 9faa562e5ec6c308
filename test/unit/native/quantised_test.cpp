// Every candidate for products of bytes and for packed matrices, under the tuner's checks.

#include <array>
#include <set>

#include "compiler/ir/packed_matrix.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/tune/test_data.h"
#include "test/unit/native/network.h"

namespace smelt {
namespace {

/// Without `requantises` it gives the sums.
Task byte_conv(DType type, const Shape& shape, int64_t size, bool requantises, int64_t columns = 64) {
  Graph graph;
  const Dims pads(2, size / 2);
  const ValueId x = graph.add_input("x", type, shape);
  const ValueId w = graph.add_constant(Tensor(is_fp8(type) ? type : DType::I8, {columns, shape[1], size, size}));
  ValueId y = graph.add(Conv{{{size, size}, {1, 1}, {1, 1}, pads, pads}}, {x, w});
  if (requantises) {
    const ValueId scales = graph.add_constant(Tensor(DType::F32, {columns, 1, 1}));
    const DType narrow = is_fp8(type) ? type : DType::I8;
    y = elementwise(
        graph, {y, scales}, [&](const Index& e) { return cast(cast(e[0], DType::F32) * e[1], narrow); }, narrow);
  }
  graph.outputs = {{"y", graph.add(Concat{0}, {y, graph.add_input("more", graph[y].type, Shape(graph[y].shape))})}};
  return task_around<Conv>(graph);
}

TEST(Quantised, SumsAreExactInEveryCandidate) {
  for (const DType type : {DType::U8, DType::I8}) {
    const Task task = byte_conv(type, {1, 144, 5, 7}, 3, type == DType::I8);
    for (const int sm : {75, 90}) check_on_host(task, offered_by("gemm", task, sm), sm);
  }
  const Task pointwise = byte_conv(DType::U8, {1, 400, 36, 37}, 1, true);
  check_on_host(pointwise, {offered_by("tma", pointwise).at(0)});
  const Task windows = byte_conv(DType::I8, {1, 128, 33, 32}, 3, false);
  check_on_host(windows, {offered_by("tma", windows).at(0)});
}

TEST(Quantised, Fp8IsPromotedOnHopper) {
  const Task task = byte_conv(DType::E4M3, {1, 144, 5, 7}, 3, true);
  for (const int sm : {89, 90}) check_on_host(task, {offered_by("gemm", task, sm).at(0)}, sm);
  EXPECT_TRUE(offered_by("gemm", task, 86).empty());
  const Task pointwise = byte_conv(DType::E4M3, {1, 400, 36, 37}, 1, false);
  check_on_host(pointwise, {offered_by("tma", pointwise).at(0)});
}

TEST(Quantised, Fp8TakesWideTilesWithTheProducersRegisters) {
  const Task task = byte_conv(DType::E4M3, {1, 400, 36, 37}, 1, true, 192);
  check_on_host(
      task,
      {{BackendId::Native, "tma", {{"rows", 128}, {"columns", 192}, {"warpgroups", 2}, {"stages", 3}, {"lends", 1}}}});
}

TEST(Quantised, TestDataSpansTheTypeAndDoesNotSaturate) {
  const Task task = byte_conv(DType::U8, {1, 144, 5, 7}, 3, true);
  HostDevice device;
  std::vector<Tensor> inputs;
  for (int input = 0; input < task.input_count(); ++input) {
    const Value& value = task.operand_value(input);
    write_test_data(device, task, input, inputs.emplace_back(value.type, value.shape).bytes());
  }
  const auto distinct = [](const Tensor& tensor) {
    const Dims all = tensor.integers();
    return std::set(all.begin(), all.end()).size();
  };
  EXPECT_EQ(distinct(inputs[0]), 256);
  EXPECT_EQ(distinct(inputs[1]), 256);
  const Tensor result = reference::evaluate(task.graph, inputs)[0];
  EXPECT_GT(distinct(result), 200);
  EXPECT_LT(std::ranges::count_if(result.integers(), [](int64_t code) { return code == 127 || code == -128; }),
            result.size() / 4);
}

TEST(Quantised, AttentionThatGivesFp8IsNotRejected) {
  Graph graph;
  std::vector<ValueId> inputs;
  for (const char* name : {"q", "k", "v"}) inputs.push_back(graph.add_input(name, DType::F16, {1, 2, 150, 64}));
  const ValueId scale = graph.add_input("scale", DType::F32, {});
  const auto quantised = [](const Index& e) { return cast(e[0] * e[1], DType::E4M3); };
  const ValueId y = elementwise(graph, {graph.add(Attention{0.125}, inputs), scale}, quantised, DType::E4M3);
  graph.outputs = {{"y", y}};
  const Task task = task_around<Attention>(graph);
  ASSERT_NE(task.epilogue(), nullptr);
  check_on_host(task, {offered_by("flash", task).at(0)});
}

TEST(Quantised, GemvUnpacksWeights) {
  for (const auto [rows, k, bits, block, zero_rows] :
       {std::array<int64_t, 5>{1, 2112, 4, 64, 33}, {4, 416, 4, 32, 1}, {2, 144, 8, 144, 1}}) {
    Graph graph;
    const auto weights = [&](DType type, int64_t count) { return graph.add_constant(Tensor(type, {count, 136})); };
    const PackedMatrix matrix{weights(DType::U8, k * bits / 8), weights(DType::U8, zero_rows),
                              weights(DType::F16, k / block), bits, block};
    const ValueId x = graph.add_input("x", DType::F16, {rows, k});
    graph.outputs = {{"y", graph.add(MatMul{}, {x, add_unpacking(graph, matrix, DType::F16)})}};
    const Task task = task_around<MatMul>(graph);
    check_on_host(task, offered_by("gemv", task));
  }
}

}  // namespace
}  // namespace smelt
