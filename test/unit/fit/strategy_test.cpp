// The plans that compete with a model's first, by made-up times.

#include "compiler/backends/native/native.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/plan/optimised_graph.h"
#include "compiler/plan/plan.h"
#include "test/unit/import/text_model.h"

namespace smelt {
namespace {

using Timing = std::function<double(const Task&)>;

/// With records for the usual strategy and for another.
Strategy chosen(const Graph& graph, Strategy other, const Timing& time_us, int sm = 90,
                bool by_another_version = false) {
  const GpuModel gpu = GpuModel::typical(sm);
  const CompileOptions options{.precision = Precision::FP16};
  const TemporaryDirectory folder;
  Records records(folder.path() / "records.json");
  for (const Strategy& strategy : {Strategy(), other}) {
    for (const Group& group : groups_to_measure(OptimisedGraph(graph, strategy, options).lay_out({}), false, {}, gpu)) {
      const Task& task = group.task;
      records.put(
          {"card", task.signature(), BackendId::Native, by_another_version ? "0-0" : native::source_version(task, gpu)},
          {gpu, "", {{.candidate = native::guess(task, gpu).value(), .time_us = time_us(task)}}});
    }
  }
  TuningSession session({gpu, "card"}, records, true);
  return plan_program(graph, options, session).lowering.strategy;
}

TEST(Strategies, KeepAWideLstmInOneKernelIfThatIsFaster) {
  const Graph graph = TextModel(R"(g (float[5,1,8] x) => (float[] y)
      <int64[3] w_shape = {1, 1280, 8}, int64[3] r_shape = {1, 1280, 320}> {
    w = ConstantOfShape <value = float[1] {0.1}> (w_shape)
    r = ConstantOfShape <value = float[1] {0.01}> (r_shape)
    y = LSTM <hidden_size = 320> (x, w, r)
  })")
                          .import();
  const auto keeps = [&](double recurrent_us, int sm) {
    const Timing timing = [=](const Task& task) { return task.anchor().is<Recurrent>() ? recurrent_us : 2; };
    return chosen(graph, {.keeps_recurrent = true}, timing, sm).keeps_recurrent;
  };
  EXPECT_TRUE(keeps(10, 90));
  EXPECT_FALSE(keeps(100, 90));
  EXPECT_FALSE(keeps(10, 86));
  // Records from before there was a choice keep building under --locked.
  EXPECT_FALSE(chosen(graph, {}, [](const Task& /*task*/) { return 2.0; }, 90, true).keeps_recurrent);
}

TEST(Strategies, WidenAQuantisedDepthwiseLayerIfThatIsMuchFaster) {
  const Graph graph = TextModel(R"(g (uint8[1,16,9,9] codes) => (float[] y)
      <int64[4] shape = {16, 1, 3, 3}, float scale = {0.1}, uint8 zero = {3}> {
    narrow = ConstantOfShape <value = int8[1] {5}> (shape)
    w = DequantizeLinear (narrow, scale)
    x = DequantizeLinear (codes, scale, zero)
    y = Conv <group = 16> (x, w)
  })")
                          .import();
  const auto stays_narrow = [&](double bytes_us) {
    const Timing timing = [=](const Task& task) {
      return multiplies_bytes(task.graph, task.anchor()) ? bytes_us : task.anchor().is<Conv>() ? 100 : 0.1;
    };
    return chosen(graph, {.multiplies_codes = false}, timing).multiplies_codes;
  };
  EXPECT_FALSE(stays_narrow(150));
  EXPECT_TRUE(stays_narrow(105));
}

}  // namespace
}  // namespace smelt
