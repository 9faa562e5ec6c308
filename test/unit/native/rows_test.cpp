#include "compiler/ir/map_builder.h"
#include "test/unit/native/candidates.h"

namespace smelt {
namespace {

/// With weights along the row, and weights that differ from row to row.
template <typename Operation>
Task scaled_rows(const Operation& operation, int64_t rows, int64_t length) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::F16, {rows, length});
  const auto weights = [&](const Shape& shape) { return graph.add_constant(Tensor(DType::F32, shape)); };
  const std::vector<ValueId> operands{graph.add(operation, {x}), weights({length}), weights({rows, 1})};
  graph.outputs.push_back({"y", elementwise(graph, operands, [](const auto& e) { return e[0] * e[1] + e[2]; })});
  return task_around<Operation>(graph);
}

TEST(Rows, TakeTheSettingsOfALargeBatchOnAnOddCount) {
  const std::vector<Candidate> candidates = offered_by("rows", scaled_rows(Norm{{1}, 1e-5}, 8192, 600));
  EXPECT_TRUE(candidates.back().knobs.contains("rows"));
  check_on_host(scaled_rows(Norm{{1}, 1e-5}, 7, 600), candidates);
}

TEST(Rows, GiveALongStridedRowManyThreads) {
  for (const int64_t length : {700, 4099}) {
    Graph graph;
    graph.outputs.push_back({"y", graph.add(Norm{{0}, 1e-5}, {graph.add_input("x", DType::F16, {length, 5})})});
    const Task task = task_around<Norm>(graph);
    const Candidate guess = offered_by("rows", task).front();
    EXPECT_GE(guess.knobs.at("team"), 128);
    check_on_host(task, {guess});
  }
}

TEST(Rows, ReadWeightsBeforeWaiting) {
  const Task task = scaled_rows(Softmax{{1}}, 5, 197);
  const std::string source =
      native::generate(task, offered_by("rows", task).front(), GpuModel::typical(90)).launches[0].source;
  EXPECT_GT(source.find("in1["), source.find("void load_weights"));
  EXPECT_LT(source.find("in1["), source.find("void store"));
  check_on_host(task, offered_by("rows", task));
}

}  // namespace
}  // namespace smelt
