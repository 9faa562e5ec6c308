#pragma once

#include <gtest/gtest.h>

#include "compiler/backends/native/native.h"
#include "compiler/backends/native/native_backend.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/lower/groups.h"
#include "compiler/tune/oracle.h"
#include "compiler/tune/trial.h"
#include "test/unit/tune/host_device.h"

namespace smelt {

/// The largest task of a graph that an `Operation` anchors.
template <typename Operation>
Task task_around(const Graph& graph, bool allow_tf32 = false, const PipelineOptions& options = {}) {
  Task largest;
  for (const Group& group : propose_groups(run_passes(graph, pipeline(graph, options)), allow_tf32)) {
    if (group.task.anchor().is<Operation>() && group.nodes.size() > largest.graph.nodes.size()) largest = group.task;
  }
  return largest;
}

inline std::vector<Candidate> offered_by(const std::string& family, const Task& task, int sm = 90) {
  std::vector<Candidate> candidates = native::offer(task, GpuModel::typical(sm));
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.engine != family; });
  return candidates;
}

/// Puts candidates through the tuner's checks, on the CPU.
inline void check_on_host(const Task& task, const std::vector<Candidate>& candidates, const GpuModel& gpu) {
  static HostDevice device;
  static Inspector inspector(device);
  const std::unique_ptr<Backend> backend = native::make_backend(device, gpu);
  std::vector<KernelCode> codes;
  for (const Candidate& candidate : candidates)
    std::ranges::move(native::generate(task, candidate, gpu).launches, std::back_inserter(codes));
  HostDevice::build_together(codes);
  Trial trial(device, inspector, task);
  trial.learn_expected(build_oracle(*backend, task));
  EXPECT_FALSE(candidates.empty());
  for (const Candidate& candidate : candidates) {
    EXPECT_EQ(trial.measure(backend->build(task, candidate), 0).rejection, "") << candidate.describe();
  }
}

inline void check_on_host(const Task& task, const std::vector<Candidate>& candidates, int sm = 90) {
  check_on_host(task, candidates, GpuModel::typical(sm));
}

}  // namespace smelt
