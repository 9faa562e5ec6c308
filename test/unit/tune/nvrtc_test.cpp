#include "compiler/backends/gpu/nvrtc.h"

#include <gtest/gtest.h>

#include "compiler/backends/native/native.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/lower/groups.h"

namespace smelt {
namespace {

/// One node of each kernel family.
Graph every_family() {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::F16, {1, 2, 8, 16});
  const ValueId rows = reshape(graph, x, {2, 8, 16});
  const ValueId positions = graph.add_input("positions", DType::I64, {2, 8, 16});
  const auto weight = [&](const Shape& shape) { return graph.add_constant(Tensor(DType::F16, shape)); };
  ExprBuilder activation({});
  const Expr tanh = activation.finish(unary(Op::Tanh, activation.load(0, DType::F32, {}, {})));
  const std::vector<ValueId> results{graph.add(Reduce{Combiner::ArgMax, {2, 3}}, {x}),
                                     graph.add(MatMul{}, {reshape(graph, x, {1, 256}), weight({256, 8})}),
                                     graph.add(Softmax{{3}}, {x}),
                                     graph.add(Attention{0.25}, {x, x, x}),
                                     graph.add(Attention{-0.25}, {x, x, x}),
                                     graph.add(Scan{Combiner::Sum, 2}, {x}),
                                     graph.add(TopK{3, 2}, {x}),
                                     graph.add(Scatter{false, Combiner::Max}, {rows, positions, rows}),
                                     graph.add(Recurrent{Recurrent::Cell::Rnn, {{false, {tanh}}}},
                                               {rows, weight({1, 16, 16}), weight({1, 16}),
                                                graph.add_constant(Tensor(DType::I32, {8})), weight({1, 8, 16})})};
  for (const ValueId result : results) graph.outputs.push_back({std::to_string(result), result});
  return graph;
}

TEST(Nvrtc, CompilesEveryKernelFamily) {
  const TemporaryDirectory cache;
  setenv("SMELT_CACHE_DIR", cache.path().c_str(), 1);
  const KernelCompiler compiler(90, "");
  const Graph graph = every_family();
  for (const Group& group : propose_groups(run_passes(graph, pipeline(graph, {})), true)) {
    const KernelCode code = native::generate(group.task, native::offer(group.task, 90).front()).code;
    EXPECT_NE(compiler.compile(code).find(code.name), std::string::npos) << code.source;
  }
}

}  // namespace
}  // namespace smelt
