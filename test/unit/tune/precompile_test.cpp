#include "compiler/tune/precompile.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

#include "compiler/backends/native/native.h"
#include "test/unit/native/network.h"

namespace smelt {
namespace {

TEST(Precompile, LeavesEveryCandidateInTheCache) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::F16, {96, 64});
  graph.outputs = {{"y", graph.add(MatMul{}, {x, graph.add_constant(Tensor(DType::F16, {64, 128}))})}};
  const Task task = task_around<MatMul>(graph);
  const GpuModel gpu = GpuModel::typical(90);
  std::set<std::string> names;
  for (const Candidate& candidate : native::offer(task, gpu)) {
    for (const KernelCode& code : native::generate(task, candidate, gpu).launches) names.insert(code.name);
  }
  ASSERT_GT(names.size(), 4);

  const TemporaryDirectory cache;
  setenv("SMELT_CACHE_DIR", cache.path().c_str(), 1);
  precompile({{&task, BackendId::Native}}, gpu, "");
  unsetenv("SMELT_CACHE_DIR");
  EXPECT_EQ(std::distance(fs::directory_iterator(cache.path() / "kernels"), {}), names.size());
}

}  // namespace
}  // namespace smelt
