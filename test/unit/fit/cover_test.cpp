#include <gmock/gmock.h>

#include <algorithm>

#include "compiler/passes/pipeline.h"
#include "compiler/plan/selection.h"
#include "compiler/support/error.h"
#include "test/unit/random_graphs/layers.h"

namespace smelt {
namespace {

Graph laid_out(const Graph& graph) { return run_passes(graph, pipeline(graph, {Precision::FP16})); }

TEST(Cover, ExistsWhenAllIsPrunedThatCanBe) {
  for (int seed = 0; seed < 100; ++seed) {
    GraphPool pool(seed);
    for (int layer = 0; layer < 8; ++layer) add_random_layer(pool);
    pool.finish();
    const Graph graph = laid_out(pool.graph);
    std::vector<Group> groups = propose_groups(graph, false);
    prune_groups(groups, [](const Group& /*group*/) { return true; });

    std::vector<int> times_run(graph.nodes.size());
    for (const int group : cheapest_cover(graph, groups, std::vector<double>(groups.size(), 1))) {
      for (const int node : groups[group].nodes) ++times_run[node];
    }
    for (size_t node = 0; node < graph.nodes.size(); ++node)
      ASSERT_EQ(times_run[node], must_run(graph, graph.nodes[node]) ? 1 : 0) << "seed " << seed << ", node " << node;
  }
}

TEST(Cover, NamesTheOnnxNodesOfAFault) {
  Graph graph;
  graph.current_origins = {{"Softmax", "/head/Softmax"}};
  graph.outputs.push_back({"y", graph.add(Softmax{{0}}, {graph.add_input("x", DType::F32, {4})})});
  EXPECT_THAT(
      [&] { cheapest_cover(graph, {}, {}); },
      testing::ThrowsMessage<InternalError>(testing::HasSubstr(R"(while compiling "/head/Softmax" (Softmax))")));
}

TEST(Cover, GivesNoTf32ToAProductOfCoordinates) {
  for (const Op reader : {Op::Sin, Op::Tanh}) {
    Graph graph;
    const ValueId product =
        graph.add(MatMul{}, {graph.add_input("x", DType::F32, {64, 4}), graph.add_input("w", DType::F32, {4, 16})});
    graph.outputs.push_back({"y", elementwise(graph, {product}, [&](const auto& x) { return unary(reader, x[0]); })});
    for (const Group& group :
         groups_to_measure(run_passes(graph, pipeline(graph, {})), true, {}, GpuModel::typical(90))) {
      if (group.task.anchor().is<MatMul>()) {
        EXPECT_EQ(group.task.allow_tf32, reader == Op::Tanh);
      }
    }
  }
}

}  // namespace
}  // namespace smelt
