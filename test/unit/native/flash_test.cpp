#include "compiler/ir/map_builder.h"
#include "compiler/plan/lower/extract.h"
#include "test/unit/native/candidates.h"

namespace smelt {
namespace {

struct Sizes {
  DType type;
  int64_t batch, heads, queries, keys, depth, width;
  Shape bias;  ///< Empty for none.
};

/// With an epilogue that reads a tensor of its own.
Task attention_task(const Sizes& s) {
  Graph graph;
  std::vector<ValueId> operands{graph.add_input("q", s.type, {s.batch, s.heads, s.queries, s.depth}),
                                graph.add_input("k", s.type, {s.batch, s.heads, s.keys, s.depth}),
                                graph.add_input("v", s.type, {s.batch, s.heads, s.keys, s.width})};
  if (!s.bias.empty()) operands.push_back(graph.add_input("bias", DType::F32, s.bias));
  const ValueId gate = graph.add_input("gate", s.type, {s.heads, s.queries, s.width});
  const ValueId attended = graph.add(Attention{0.75}, operands);
  graph.outputs.push_back({"y", elementwise(graph, {attended, gate}, [](const auto& e) { return e[0] * e[1]; })});
  Task task = task_around<Attention>(graph, true);
  EXPECT_NE(task.epilogue(), nullptr);
  return task;
}

/// With a term that the kernel computes, of a bias for each key's row in an image and one for its column.
Task task_with_computed_term(DType type, int64_t batch, int64_t queries, int64_t rows, int64_t columns) {
  Graph graph;
  const int64_t keys = rows * columns;
  std::vector<ValueId> operands{graph.add_input("q", type, {batch, 2, queries, 8}),
                                graph.add_input("k", type, {batch, 2, keys, 8}),
                                graph.add_input("v", type, {batch, 2, keys, 8})};
  MapBuilder term(graph, {batch, 2, queries, keys});
  const Index place = term.unflatten(term.coord(3), {rows, columns});
  const Scalar of_row =
      term.read(graph.add_input("of_row", DType::F32, {2, queries, rows}), {term.coord(1), term.coord(2), place[0]});
  const Scalar of_column = term.read(graph.add_input("of_column", type, {2, queries, columns}),
                                     {term.remainder(term.coord(0), 2), term.coord(2), place[1]});
  operands.push_back(term.add(of_row + of_column, DType::F32));
  graph.outputs.push_back({"y", graph.add(Attention{0.75}, operands)});
  graph = run_passes(graph, pipeline(graph, {}));
  const Uses uses(graph);
  const auto attention = std::ranges::find_if(graph.nodes, &Node::is<Attention>);
  const std::vector<int> nodes{uses.producer(attention->inputs.back()), uses.producer(attention->output())};
  return extract_group(graph, uses, nodes, true).task;
}

TEST(Flash, ComputesATerm) {
  for (const Task& task :
       {task_with_computed_term(DType::F16, 3, 21, 9, 16), task_with_computed_term(DType::F32, 1, 19, 11, 7)}) {
    check_on_host(task, offered_by("flash", task));
    EXPECT_EQ(task.input_count(), 5);
  }
}

TEST(Flash, ComputesATermWithTma) {
  const Task task = task_with_computed_term(DType::F16, 1, 70, 15, 7);
  check_on_host(task, {{BackendId::Native, "flash", {{"tma", 1}, {"keys", 64}, {"stages", 4}}}});
}

TEST(Flash, TakesManyStepsOfKeys) {
  const Task task = attention_task({DType::F16, 1, 1, 21, 581, 24, 40});
  check_on_host(task, offered_by("flash", task));
}

TEST(Flash, TakesAMaskAndSeveralPanels) {
  const Task task = attention_task({DType::BF16, 2, 1, 67, 75, 72, 80, {2, 1, 67, 75}});
  check_on_host(task, offered_by("flash", task));
}

TEST(Flash, TakesTheTilingsOfALargeBatch) {
  const auto of_batch = [](int64_t batch) {
    return attention_task({DType::F16, batch, 2, 130, 70, 8, 8, {1, 1, 1, 70}});
  };
  check_on_host(of_batch(1), offered_by("flash", of_batch(64)));
}

TEST(Flash, StaysForSeveralBlocksOfQueriesWithTma) {
  const Task task = attention_task({DType::F16, 67, 2, 66, 35, 8, 8, {1, 1, 1, 35}});
  check_on_host(task, {offered_by("flash", task).back()});
  EXPECT_TRUE(offered_by("flash", task).back().knobs.contains("tma"));
}

TEST(Flash, TakesTwoPanelsWithTma) {
  const Task task = attention_task({DType::BF16, 1, 1, 140, 275, 72, 128});
  check_on_host(task, {{BackendId::Native, "flash", {{"tma", 1}, {"keys", 128}, {"stages", 4}}}});
}

TEST(Flash, MultipliesTf32) {
  Task task = attention_task({DType::F32, 1, 2, 19, 139, 40, 72, {1, 1, 19, 139}});
  check_on_host(task, offered_by("flash", task));
  task.allow_tf32 = false;
  EXPECT_TRUE(offered_by("flash", task).empty());
}

TEST(Flash, TakesTheLargestHeadBeforeHopper) {
  for (const auto& [type, head] : {std::pair{DType::F16, 256}, {DType::F32, 128}}) {
    const Task task = attention_task({type, 1, 1, 5, 70, head, head});
    check_on_host(task, offered_by("flash", task, 80), 80);
  }
}

TEST(Flash, FitsTuringsSharedMemory) {
  for (const int64_t head : {64, 128, 256}) {
    const Task task = attention_task({DType::F16, 1, 1, 70, 150, head, head, {1, 1, 1, 150}});
    check_on_host(task, offered_by("flash", task, 75), 75);
  }
  EXPECT_TRUE(offered_by("flash", attention_task({DType::BF16, 1, 1, 70, 150, 64, 64}), 75).empty());
}

}  // namespace
}  // namespace smelt
