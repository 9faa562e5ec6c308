#include "compiler/tune/tuner.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <set>

#include "compiler/backends/native/native.h"
#include "compiler/backends/native/native_backend.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/lower/groups.h"
#include "compiler/support/error.h"
#include "compiler/tune/trial.h"
#include "test/unit/import/text_model.h"
#include "test/unit/tune/host_device.h"

namespace smelt {
namespace {

using testing::HasSubstr;

constexpr int64_t kElements = int64_t{4} * 4 * 8;

/// relu(conv(x, w) + residual), all in the arena.
Task residual_task() {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::F32, {1, 8, 4, 4});
  const ValueId w = graph.add_constant(Tensor(DType::F32, {8, 8, 3, 3}));
  const auto conv = [&](ValueId input) {
    return graph.add(Conv{{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}}, {input, w});
  };
  const ValueId first = conv(x);
  const ValueId sum =
      elementwise(graph, {conv(conv(first)), first}, [](const auto& e) { return maximum(e[0] + e[1], 0); });
  graph.outputs.push_back({"y", conv(sum)});
  const std::vector<Pass> passes = pipeline(graph, {Precision::FP32});
  for (const Group& group : propose_groups(run_passes(graph, passes), false)) {
    if (group.task.input_count() == 3) return group.task;
  }
  throw InternalError("the residual was not fused");
}

/// Offers the plain kernel with one fault planted in each copy.
class PlantedBackend : public Backend {
 public:
  PlantedBackend(HostDevice& device, std::vector<std::string> faults)
      : device_(device), native_(native::make_backend(device, GpuModel::typical(90))), faults_(std::move(faults)) {}

  std::vector<Candidate> offer(const Task& /*task*/) override {
    std::vector<Candidate> candidates;
    for (const std::string& fault : faults_) {
      if (fault == "crashes when listing") std::abort();
      candidates.push_back({BackendId::Cudnn, fault});
    }
    return candidates;
  }

  Runnable build(const Task& task, const Candidate& candidate) override {
    if (candidate.engine == "crashes when built") std::abort();
    Runnable runnable = native_->build(task, native::plain_candidate());
    runnable.workspace_bytes = 64;
    runnable.enqueue = [this, fault = candidate.engine, right = runnable.enqueue](const std::vector<void*>& operands,
                                                                                  void* workspace) {
      auto* output = static_cast<float*>(operands.back());
      const float last = output[kElements - 1];
      if (fault == "clears its output first") std::fill_n(output, kElements, 0.0F);
      right(operands, workspace);
      if (fault == "one wrong element") output[7] += 0.01F;
      if (fault == "leaves an element out") output[kElements - 1] = last;
      if (fault == "writes past its output") output[kElements] = 0;
      if (fault == "writes before its workspace") static_cast<float*>(workspace)[-1] = 0;
      if (fault == "needs a clear workspace") output[0] += *static_cast<float*>(workspace);
      if (fault == "changes an input") *static_cast<float*>(operands[0]) += 1;
      if (fault == "breaks the device") device_.fault = "an illegal address";
      if (fault == "crashes") std::abort();
      if (fault == "hangs") pause();
    };
    return runnable;
  }

 private:
  HostDevice& device_;
  std::unique_ptr<Backend> native_;
  std::vector<std::string> faults_;
};

class Tuner : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    static const TemporaryDirectory cache;
    setenv("SMELT_CACHE_DIR", cache.path().c_str(), 1);
    HostDevice device;
    Inspector inspector(device);
    const Task task = residual_task();
    const Runnable plain = native::make_backend(device, GpuModel::typical(90))->build(task, native::plain_candidate());
    Trial trial(device, inspector, task);
    trial.learn_expected(plain);
    ASSERT_EQ(trial.measure(plain, 0).rejection, "");
  }

  /// The measurement of each candidate, by its description.
  static std::map<std::string, Measurement> run(BackendId backend, const std::vector<std::string>& faults,
                                                std::chrono::seconds patience = std::chrono::minutes(2)) {
    const Task task = residual_task();
    const auto open = [&] {
      auto device = std::make_unique<HostDevice>();
      Workbench bench;
      bench.backends[BackendId::Native] = native::make_backend(*device, GpuModel::typical(90));
      bench.backends[BackendId::Cudnn] = std::make_unique<PlantedBackend>(*device, faults);
      bench.device = std::move(device);
      return bench;
    };
    std::map<std::string, Measurement> results;
    const auto finished = [&](size_t, const std::vector<Finding>& findings) {
      for (const Finding& finding : findings) {
        EXPECT_TRUE(results.emplace(finding.measurement.candidate.describe(), finding.measurement).second);
      }
    };
    tune({{&task, backend}}, {open, finished, patience});
    return results;
  }
};

TEST_F(Tuner, AcceptsEveryNativeKernel) {
  const auto results = run(BackendId::Native, {});
  EXPECT_EQ(results.size(), native::offer(residual_task(), GpuModel::typical(90)).size());
  for (const auto& [name, measurement] : results) {
    EXPECT_EQ(measurement.rejection, "") << name;
    EXPECT_EQ(measurement.overwritable, std::vector{2}) << name;
  }
}

TEST_F(Tuner, RejectsEachPlantedFaultAndGoesOn) {
  const std::map<std::string, std::string> expected{{"one wrong element", "relative error"},
                                                    {"leaves an element out", "1 elements that are unwritten"},
                                                    {"writes past its output", "wrote outside its output"},
                                                    {"writes before its workspace", "wrote outside its workspace"},
                                                    {"needs a clear workspace", "1 elements that are unwritten"},
                                                    {"changes an input", "wrote in or beside an input"},
                                                    {"breaks the device", "made the GPU fail: an illegal address"},
                                                    {"crashes", "crashed (Aborted)"},
                                                    {"crashes when built", "crashed (Aborted)"},
                                                    {"hangs", "hung for 5 s"}};
  std::vector<std::string> faults;
  for (const auto& [fault, reason] : expected) faults.push_back(fault);
  faults.insert(faults.end(), {"clears its output first", "sound"});
  const auto results = run(BackendId::Cudnn, faults, std::chrono::seconds(5));

  for (const auto& [fault, reason] : expected)
    EXPECT_THAT(results.at("cudnn " + fault).rejection, HasSubstr(reason)) << fault;
  EXPECT_EQ(results.at("cudnn sound").rejection, "");
  EXPECT_EQ(results.at("cudnn sound").overwritable, std::vector{2});
  // It is right, but only with an output of its own.
  EXPECT_EQ(results.at("cudnn clears its output first").rejection, "");
  EXPECT_THAT(results.at("cudnn clears its output first").overwritable, testing::IsEmpty());
}

TEST_F(Tuner, TimesABoundedStepAtShorterLengthsToo) {
  const TextModel model(R"(g (float[batch,seq,8] x, float[8,8] w) => (float[batch,seq,8] y) {
    t = MatMul(x, w)
    y = MatMul(t, w)
  })");
  const Graph graph = model.import({.dims = {{"batch", 10}, {"seq", 20}}, .bounded = {"batch", "seq"}});
  const std::vector<Group> groups = propose_groups(run_passes(graph, pipeline(graph, {Precision::FP32})), false);
  const auto limited = std::ranges::find_if(
      groups, [](const Group& group) { return group.task.operand_value(group.task.input_count()).limits.size() == 2; });
  ASSERT_NE(limited, groups.end());
  const Task& task = limited->task;

  HostDevice device;
  Inspector inspector(device);
  const Runnable plain = native::make_backend(device, GpuModel::typical(90))->build(task, native::plain_candidate());
  std::set<Dims> seen;
  Runnable watched = plain;
  watched.enqueue = [&](const std::vector<void*>& operands, void* workspace) {
    const auto* lengths = static_cast<const int32_t*>(operands[task.lengths_operand()]);
    seen.insert({lengths[0], lengths[1]});
    plain.enqueue(operands, workspace);
  };
  Trial trial(device, inspector, task);
  trial.learn_expected(plain);
  // The second check would fail if the first timing had left the lengths short.
  for (int round = 0; round < 2; ++round) {
    const Measurement measurement = trial.measure(watched, HUGE_VAL);
    EXPECT_EQ(measurement.rejection, "");
    EXPECT_EQ(measurement.time_us, 1);
  }
  EXPECT_EQ(seen, (std::set<Dims>{{2, 4}, {6, 11}, {INT32_MAX, INT32_MAX}}));
}

TEST_F(Tuner, SurvivesABackendThatCrashesWhenAsked) {
  EXPECT_THAT(run(BackendId::Cudnn, {"crashes when listing"}).at("cudnn listing").rejection, HasSubstr("crashed"));
}

}  // namespace
}  // namespace smelt
