#include <gtest/gtest.h>

#include "compiler/backends/cudnn/api.h"
#include "compiler/backends/cudnn/knobs.h"
#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/lower/groups.h"
#include "compiler/support/child_process.h"

namespace smelt::cudnn {
namespace {

Graph every_contraction() {
  Graph graph;
  const auto weight = [&](const Shape& shape) { return graph.add_constant(Tensor(DType::F32, shape)); };
  const Window window{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
  ValueId x = graph.add(Conv{window},
                        {graph.add_input("x", DType::F32, {2, 16, 15, 15}), weight({16, 16, 3, 3}), weight({16})});
  x = elementwise(graph, {x}, [](const auto& e) { return clamp(e[0], 0, 6); });
  x = graph.add(Conv{window, 1, true}, {x, weight({16, 16, 3, 3})});
  x = elementwise(graph, {x}, [](const auto& e) { return select(e[0] < 0, e[0] * 0.1, e[0]); });
  x = graph.add(MatMul{}, {transpose(graph, x, {0, 2, 3, 1}), weight({1, 1, 16, 64}), weight({64})});
  x = graph.add(Attention{0.125}, {x, x, x, graph.add_input("mask", DType::F32, {2, 1, 1, 15})});
  graph.outputs.push_back({"y", x});
  return graph;
}

// cuDNN checks descriptors without a GPU. That happens in a child, since the other tests fork.
TEST(Cudnn, TakesTheGraphOfEveryKindOfContraction) {
  const Graph graph = every_contraction();
  const std::vector<Group> groups = propose_groups(run_passes(graph, pipeline(graph, {Precision::FP16})), false);
  ChildProcess child([&](const ChildProcess::Send& send) {
    const Api api{SharedLibrary(fs::path(find_cudnn("").value().library_directory) / kCudnnSoname)};
    for (const Group& group : groups) {
      for (const Form form : {Form{}, Form{.recast = true, .generic = true}}) {
        const std::optional<OpGraph> translated = translate(group.task, form);
        if (!translated) continue;
        make_operation_graph(api, nullptr, *translated);
        send(std::string(name_of(group.task.anchor().op)));
      }
    }
  });
  std::map<std::string, int> accepted;
  while (const std::optional<std::string> kind = child.receive(std::nullopt)) ++accepted[*kind];
  EXPECT_EQ(child.failure(), "");
  EXPECT_EQ(accepted, (std::map<std::string, int>{{"attention", 1}, {"conv", 4}, {"matmul", 2}}));
}

TEST(Cudnn, KnobsKeepTheirNumbersThroughTheirNames) {
  EXPECT_EQ(knob_name(CUDNN_KNOB_TYPE_KERNEL_CFG), "kernel_cfg");
  for (int type = 0; type < 60; ++type) EXPECT_EQ(knob_type(knob_name(type)), type);
  EXPECT_EQ(knob_type("generic"), std::nullopt);
}

}  // namespace
}  // namespace smelt::cudnn
