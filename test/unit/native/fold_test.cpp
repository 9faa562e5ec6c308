#include <algorithm>
#include <set>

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
