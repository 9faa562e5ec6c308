// The recurrent kernels that keep their weights in a cluster.

#include "compiler/ir/scalar.h"
#include "test/unit/native/candidates.h"

namespace smelt {
namespace {

/// In both directions, with lengths and initial states of the caller's.
Task layer(Recurrent::Cell cell, DType type, int64_t batch, int64_t hidden) {
  constexpr int64_t kTimes = 5;
  const auto activation = [](Op op) {
    ExprBuilder builder({});
    return builder.finish(unary(op, builder.load(0, DType::F32, {}, {})));
  };
  const bool is_lstm = cell == Recurrent::Cell::Lstm;
  std::vector<Expr> activations{activation(Op::Sigmoid)};
  activations.resize(is_lstm ? 3 : cell == Recurrent::Cell::Gru ? 2 : 1, activation(Op::Tanh));
  Recurrent recurrent{cell, {{false, activations}, {true, activations}}};
  recurrent.linear_before_reset = true;
  const int64_t gates = recurrent.gate_count() * hidden;
  Graph graph;
  std::vector<ValueId> inputs{graph.add_input("x", type, {kTimes, batch, 2 * gates}),
                              graph.add_constant(Tensor(type, {2, gates, hidden})),
                              graph.add_constant(Tensor(type, {2, gates})), graph.add_input("n", DType::I32, {batch}),
                              graph.add_input("h", type, {2, batch, hidden})};
  if (is_lstm) inputs.push_back(graph.add_input("c", type, {2, batch, hidden}));
  graph.outputs = {{"y", graph.add(recurrent, inputs)}};
  return task_around<Recurrent>(graph, false, {.strategy = {.keeps_recurrent = true}});
}

TEST(RecurrentKernels, TakeEachCellAndRaggedSizes) {
  for (const Task& task :
       {layer(Recurrent::Cell::Lstm, DType::F16, 11, 40), layer(Recurrent::Cell::Rnn, DType::F16, 1, 8),
        layer(Recurrent::Cell::Gru, DType::BF16, 3, 72)}) {
    const std::vector<Candidate> candidates = offered_by("recurrent", task);
    EXPECT_TRUE(candidates.back().knobs.contains("mma"));
    check_on_host(task, candidates);
  }
}

TEST(RecurrentKernels, KeepPartOfAWideLayerInSharedMemory) {
  const Task task = layer(Recurrent::Cell::Lstm, DType::F16, 2, 360);
  check_on_host(task, offered_by("recurrent", task));
}

}  // namespace
}  // namespace smelt
