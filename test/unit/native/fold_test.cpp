#include <algorithm>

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

}  // namespace
}  // namespace smelt
