// Choices that depend on measurements, tested with made-up ones.

#include <gtest/gtest.h>

#include "compiler/backends/native/native.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/split/split.h"
#include "compiler/plan/fit_engines.h"
#include "compiler/plan/plan.h"
#include "compiler/tools/verify/check.h"
#include "test/unit/fit/networks.h"
#include "test/unit/random_graphs/layers.h"

namespace smelt {
namespace {

constexpr int64_t kTensorBytes = int64_t{16} * 8 * 8 * 4;

MeasuredGraph lower(const Graph& graph, const PipelineOptions& options = {}) {
  return guess_graph(run_passes(graph, pipeline(graph, options)));
}

/// Each step takes 100 us. Two tensors are live in the first and last conv, and three in the middle one, which adds a
/// residual, unless it writes over that.
class Engines : public testing::Test {
 protected:
  Engines() {
    Graph graph;
    const Window window = window_of(2, 3, 1, 1);
    const ValueId a = add_conv(graph, graph.add_input("x", DType::F32, {1, 16, 8, 8}), 16, window);
    const ValueId b = add_conv(graph, a, 16, window);
    const ValueId c = add_sum(graph, add_conv(graph, b, 16, window), a);
    graph.outputs = {{"y", graph.add(Pool{Combiner::Max, window}, {c})}};
    measured = lower(graph);
    for (std::vector<Measurement>& candidates : measured.measurements) candidates[0].time_us = 100;
    for (const auto& [group, index] : select_fastest(measured, {}).choices) steps.push_back(group);
  }

  /// Gives a step a second candidate.
  void offer(int step, double time_us, int64_t workspace_bytes, bool overwrites = true) {
    std::vector<Measurement>& candidates = measured.measurements[steps[step]];
    candidates.push_back({.time_us = time_us,
                          .workspace_bytes = workspace_bytes,
                          .overwritable = overwrites ? candidates[0].overwritable : std::vector<int>()});
  }

  /// The time, and the peak in tensors.
  std::pair<double, int64_t> choose(std::optional<int64_t> tensors = {}) const {
    const auto limit = tensors ? std::optional(*tensors * kTensorBytes) : std::nullopt;
    const Selection selection = select_with_memory(measured, {}, limit);
    return {selection.time_us, find_lifetimes(measured.graph, sketch_steps(measured, selection)).peak / kTensorBytes};
  }

  enum Step { kCopy, kFirst, kSecond, kResidual, kPool };
  using Outcome = std::pair<double, int64_t>;

  MeasuredGraph measured;
  std::vector<int> steps;
};

TEST_F(Engines, ANearTieGoesToTheKernelThatIsFasterWithinAModel) {
  offer(kFirst, 100.1, 0);
  offer(kSecond, 100.2, 0);
  for (const Step step : {kFirst, kSecond}) measured.measurements[steps[step]].back().candidate.engine = "tma";
  EXPECT_DOUBLE_EQ(choose().first, 500.1);
}

TEST_F(Engines, ANearTieGoesAgainstMma) {
  offer(kFirst, 99.9, 0);
  offer(kSecond, 99.8, 0);
  for (const Step step : {kFirst, kSecond}) measured.measurements[steps[step]].back().candidate.engine = "gemm";
  EXPECT_DOUBLE_EQ(choose().first, 499.8);
  measured.measurements[steps[kFirst]].back().candidate.knobs["wgmma"] = 1;
  EXPECT_DOUBLE_EQ(choose().first, 499.7);
}

TEST_F(Engines, AWorkspaceInAGapIsFree) {
  offer(kPool, 99, kTensorBytes);
  EXPECT_EQ(choose(), Outcome(499, 2));
  EXPECT_EQ(choose(2), Outcome(499, 2));
}

TEST_F(Engines, ASmallGainDoesNotRaiseThePeak) {
  offer(kFirst, 98, 5 * kTensorBytes);
  offer(kResidual, 98, 0, false);
  EXPECT_EQ(choose(), Outcome(500, 2));
}

TEST_F(Engines, ALargeGainRaisesItOnlyAsFarAsItMust) {
  offer(kFirst, 98, 5 * kTensorBytes);
  offer(kResidual, 50, 0, false);
  EXPECT_EQ(choose(), Outcome(450, 3));
}

TEST_F(Engines, ALimitGivesTheFastestThatFits) {
  offer(kSecond, 20, 4 * kTensorBytes);
  offer(kSecond, 60, 2 * kTensorBytes);
  offer(kResidual, 50, 0, false);
  EXPECT_EQ(choose(), Outcome(370, 6));
  EXPECT_EQ(choose(5), Outcome(410, 4));
  EXPECT_EQ(choose(3), Outcome(450, 3));
  EXPECT_EQ(choose(2), Outcome(500, 2));
  EXPECT_EQ(choose(1).second, 2);
}

TEST(Order, FinishesOneBranchBeforeTheNext) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::F32, {1, 16, 8, 8});
  std::vector<ValueId> wide;
  for (int64_t size = 1; size <= 3; ++size)
    wide.push_back(graph.add(Pool{Combiner::Max, window_of(2, 2 * size + 1, 1, size)}, {x}));
  for (const ValueId branch : wide) graph.outputs.push_back({"y", graph.add(Reduce{Combiner::Sum, {2, 3}}, {branch})});
  const MeasuredGraph measured = lower(graph);
  const auto peak_of = [&](const Selection& selection) {
    return find_lifetimes(measured.graph, sketch_steps(measured, selection)).peak;
  };
  EXPECT_EQ(peak_of(select_fastest(measured, {})), 3 * kTensorBytes);
  EXPECT_EQ(peak_of(select_with_memory(measured, {}, std::nullopt)), kTensorBytes);
}

Graph three_convs(int64_t batch) {
  Graph graph;
  ValueId value = graph.add_input("x", DType::F32, {batch, 16, 8, 8});
  for (int layer = 0; layer < 3; ++layer) value = add_conv(graph, value, 16, window_of(2, 3, 1, 1));
  graph.outputs = {{"y", value}};
  return graph;
}

void put_record(Records& records, const Task& task, const std::vector<Measurement>& candidates) {
  records.put({"card", task.signature(), BackendId::Native, native::source_version(task, GpuModel::typical(90))},
              {GpuModel::typical(90), "", candidates});
}

TEST(MaxMemory, SplitsWhereThatBeatsASlowFrugalEngine) {
  const TemporaryDirectory folder;
  Records records(folder.path() / "records.json");
  // Per sample, a conv takes 100 us, or 10 us with a workspace of two tensors.
  for (const int64_t batch : {4, 2}) {
    const Graph whole = three_convs(4);
    const std::vector<Pass> passes = pipeline(whole, {});
    const auto layout = std::ranges::find(passes, "assign-layouts", &Pass::name);
    const Graph fused = run_passes(whole, {passes.begin(), layout});
    const Graph split = split_graph(fused, {{0, static_cast<int>(fused.nodes.size()), 4 / batch}});
    for (const Group& group : propose_groups(run_passes(split, {layout, passes.end()}), true)) {
      const auto samples = static_cast<double>(batch);
      const Measurement fast{.candidate = native::guess(group.task, GpuModel::typical(90)).value(),
                             .time_us = 10 * samples,
                             .workspace_bytes = group.task.anchor().is<Conv>() ? 2 * batch * kTensorBytes : 0};
      put_record(records, group.task, {fast, {.candidate = native::plain_candidate(), .time_us = 100 * samples}});
    }
  }
  TuningSession session({GpuModel::typical(90), "card"}, records, true);
  const Plan plan = plan_program(three_convs(4), {.max_memory = 8 * kTensorBytes}, session);
  EXPECT_EQ(plan.draft.program.arena_bytes, 8 * kTensorBytes);
  EXPECT_EQ(plan.selection.time_us, 2 * 4 * 20);  // Two halves, each of a copy and three convs.
}

/// Whether a plan has its channels first, where a step takes 100 us with them last and `time_us` with them first.
bool goes_channels_first(Precision precision, double time_us) {
  const Graph graph = three_convs(1);
  const TemporaryDirectory folder;
  Records records(folder.path() / "records.json");
  for (const bool channels_last : {true, false}) {
    for (const Group& group :
         groups_to_measure(lower(graph, {precision, channels_last}).graph, false, {}, GpuModel::typical(90))) {
      // Each conv stays a step of its own.
      const double factor = &group.task.anchor() == group.task.graph.nodes.data() ? 1 : 3;
      put_record(records, group.task,
                 {{.candidate = native::plain_candidate(), .time_us = factor * (channels_last ? 100 : time_us)}});
    }
  }
  TuningSession session({GpuModel::typical(90), "card"}, records, true);
  const Plan plan = plan_program(graph, {.precision = precision}, session);
  const Task& second_conv = plan.draft.program.steps.at(2).task;
  return second_conv.operand_value(0).layout->strides[1] != 1;
}

TEST(LayoutChoice, KeepsTheFaster) {
  EXPECT_TRUE(goes_channels_first(Precision::FP32, 80));
  EXPECT_FALSE(goes_channels_first(Precision::FP32, 120));
}

TEST(LayoutChoice, IsNotTriedForImagesInHalfPrecision) { EXPECT_FALSE(goes_channels_first(Precision::FP16, 1)); }

TEST(LayoutChoice, RandomGraphsAreRightWithChannelsFirst) {
  const TemporaryDirectory folder;
  TuningSession session({GpuModel::typical(90)}, Records(folder.path() / "records.json"), false);
  for (int seed = 0; seed < 100; ++seed) {
    GraphPool pool(seed);
    for (int layer = 0; layer < 3 + seed % 7; ++layer) add_random_layer(pool);
    const Sample sample = pool.finish();
    const MeasuredGraph measured = measure_graph(
        run_passes(pool.graph, pipeline(pool.graph, {Precision::FP32, {.channels_last = false}})), false, session);
    const Program program =
        complete_program(measured.graph, draft_program(measured, select_fastest(measured, {})), session);
    const double tolerance = default_tolerance(Precision::FP32, pool.graph);
    const Verdict verdict = check_program(program, pool.graph, sample, {tolerance, tolerance / 4});
    EXPECT_TRUE(verdict.agrees) << "seed " << seed << "\n" << verdict.report;
  }
}

}  // namespace
}  // namespace smelt
