// Whether a recurrent layer runs as one kernel, or as a product per time.

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/backends/native/native.h"
#include "compiler/ir/scalar.h"
#include "compiler/plan/optimised_graph.h"
#include "compiler/plan/plan.h"
#include "compiler/tune/test_data.h"
#include "test/unit/tune/host_device.h"

namespace smelt {
namespace {

constexpr int64_t kTimes = 10;
const GpuModel kGpu = GpuModel::typical(86);

Graph rnn(int64_t hidden) {
  Graph graph;
  const auto weight = [&](const Shape& shape) { return graph.add_constant(Tensor(DType::F32, shape)); };
  ExprBuilder activation({});
  const Expr tanh = activation.finish(unary(Op::Tanh, activation.load(0, DType::F32, {}, {})));
  const ValueId y = graph.add(
      Recurrent{Recurrent::Cell::Rnn, {{false, {tanh}}}},
      {graph.add_input("x", DType::F32, {kTimes, 1, hidden}), weight({1, hidden, hidden}), weight({1, hidden}),
       graph.add_input("lengths", DType::I32, {1}), graph.add_input("h", DType::F32, {1, 1, hidden})});
  graph.outputs = {{"y", y}};
  return graph;
}

std::vector<Group> groups_of(const Graph& graph, bool unrolls) {
  return groups_to_measure(OptimisedGraph(graph, {.unrolls_recurrent = unrolls}, {}).lay_out({}), true, {}, kGpu);
}

/// Who made the records, and which forms it timed.
struct Tuner {
  bool is_other_version = false;
  std::vector<bool> unrolls = {false, true};
};

/// Where the one kernel takes `recurrent_us`, and any other step 4 us.
bool unrolls_when_timed(double recurrent_us, const Tuner& tuner = {}) {
  const Graph graph = rnn(400);
  const TemporaryDirectory folder;
  Records records(folder.path() / "records.json");
  for (const bool unrolls : tuner.unrolls) {
    for (const Group& group : groups_of(graph, unrolls)) {
      const Task& task = group.task;
      const Measurement measurement{.candidate = native::guess(task, kGpu).value(),
                                    .time_us = task.anchor().is<Recurrent>() ? recurrent_us : 4};
      const std::string version = tuner.is_other_version ? "0-0" : native::source_version(task, kGpu);
      records.put({"card", task.signature(), BackendId::Native, version}, {kGpu, "", {measurement}});
    }
  }
  TuningSession session({kGpu, "card"}, records, true);
  return plan_program(graph, {}, session).lowering.strategy.unrolls_recurrent;
}

TEST(RecurrentChoice, KeepsTheFaster) {
  EXPECT_TRUE(unrolls_when_timed(30 * kTimes));
  EXPECT_FALSE(unrolls_when_timed(3.5 * kTimes));
  EXPECT_FALSE(unrolls_when_timed(kTimes));
}

TEST(RecurrentChoice, IsCarriedOverFromAnotherVersion) {
  EXPECT_TRUE(unrolls_when_timed(30 * kTimes, {.is_other_version = true}));
  EXPECT_FALSE(unrolls_when_timed(3.5 * kTimes, {.is_other_version = true}));
  EXPECT_FALSE(unrolls_when_timed(30 * kTimes, {.is_other_version = true, .unrolls = {false}}));
}

TEST(RecurrentChoice, GuessesByTheWidth) {
  const TemporaryDirectory folder;
  TuningSession session({kGpu}, Records(folder.path() / "records.json"), false);
  EXPECT_TRUE(plan_program(rnn(400), {}, session).lowering.strategy.unrolls_recurrent);
  EXPECT_FALSE(plan_program(rnn(300), {}, session).lowering.strategy.unrolls_recurrent);
}

TEST(RecurrentChoice, IsTimedOnAWholeSequence) {
  const std::vector<Group> groups = groups_of(rnn(8), false);
  const Task& task =
      std::ranges::find_if(groups, [](const Group& group) { return group.task.anchor().is<Recurrent>(); })->task;
  HostDevice device;
  Tensor lengths(DType::I32, {1});
  write_test_data(device, task, task.operand_of(task.anchor().inputs[Recurrent::kLengths]), lengths.bytes());
  EXPECT_EQ(lengths.integer(0), kTimes);
}

}  // namespace
}  // namespace smelt
