#include <algorithm>
#include <set>

#include "compiler/ir/map_builder.h"
#include "test/unit/native/candidates.h"

namespace smelt {
namespace {

TEST(Fold, GivesEachOfFewLongSumsABlock) {
  Graph graph;
  graph.outputs.push_back({"y", graph.add(Reduce{Combiner::Sum, {0}}, {graph.add_input("x", DType::F32, {1001, 24})})});
  const Task task = task_around<Reduce>(graph);
  const std::vector<Candidate> candidates = offered_by("fold", task);
  EXPECT_TRUE(std::ranges::any_of(candidates, [](const Candidate& c) { return c.describe().ends_with("team=256"); }));
  check_on_host(task, candidates);
}

TEST(Fold, TilesAMapWithARest) {
  for (const int64_t width : {7, 24}) {
    Graph graph;
    const ValueId x = graph.add_input("x", DType::F16, {2, 35, width});
    const ValueId scale = graph.add_input("scale", DType::F16, {width});
    graph.outputs = {{"y", elementwise(graph, {x, scale}, [](const Index& e) { return e[0] * e[1]; })}};
    check_on_host(task_around<Map>(graph),
                  {{BackendId::Native, "fold", {{"lanes", width % 8 == 0 ? 8 : 1}, {"tile", 4}}}});
  }
}

/// The sum of `a`, cropped and transposed, and `b`.
Task crossing_task(const Shape& result, const Dims& order) {
  Graph graph;
  Shape larger = permute(result, inverse_order(order));
  larger.back() += 2;
  const ValueId a = transpose(graph, graph.add_input("a", DType::F16, larger), order);
  const ValueId b = graph.add_input("b", DType::F32, result);
  graph.outputs = {{"y", elementwise(graph, {b, crop(graph, a, result, Dims(result.size(), 0))},
                                     [](const Index& e) { return e[0] - e[1]; })}};
  return task_around<Map>(graph);
}

TEST(Transpose, TakesRaggedSquares) {
  for (const Task& task : {crossing_task({3, 150, 5, 136}, {0, 3, 1, 2}), crossing_task({520, 509}, {1, 0})})
    check_on_host(task, offered_by("transpose", task));
}

TEST(Transpose, LeavesWholeRowsToFold) {
  EXPECT_TRUE(offered_by("transpose", crossing_task({80, 90, 64}, {1, 0, 2})).empty());
}

TEST(Versions, CoverMoreThanAKernelsSource) {
  Graph graph;
  const ValueId weights = graph.add_constant(Tensor(DType::F32, {24, 8}));
  graph.outputs.push_back({"y", graph.add(MatMul{}, {graph.add_input("x", DType::F32, {3, 24}), weights})});
  const Task task = task_around<MatMul>(graph);
  const auto version_after = [&](const std::function<void(native::Kernel&)>& edit) {
    native::Kernel kernel = native::generate(task, native::plain_candidate(), GpuModel::typical(90));
    edit(kernel);
    return native::version_of({{native::plain_candidate(), kernel}});
  };
  const std::set<std::string> versions{
      version_after([](native::Kernel& /*kernel*/) {}),
      version_after([](native::Kernel& kernel) { kernel.launches[0].shared_bytes += 16; }),
      version_after([](native::Kernel& kernel) { ++kernel.launches[0].blocks; }),
      version_after([](native::Kernel& kernel) { kernel.launches[0].tensor_maps.emplace_back(); }),
      version_after(
          [](native::Kernel& kernel) { kernel.task.graph[kernel.task.anchor().inputs[1]].layout->strides = {1, 24}; })};
  EXPECT_EQ(versions.size(), 5);
}

}  // namespace
}  // namespace smelt
