#pragma once

#include <chrono>
#include <cmath>
#include <map>
#include <memory>

#include "compiler/backends/backend.h"
#include "compiler/backends/gpu/device.h"

namespace smelt {

/// What a tuning process works with. It always has the native backend, whose plain kernel is the oracle.
struct Workbench {
  std::unique_ptr<Device> device;
  std::map<BackendId, std::unique_ptr<Backend>> backends;
};

struct TuningJob {
  const Task* task = nullptr;
  BackendId backend = BackendId::Native;  ///< Whose candidates are wanted.
  double time_to_beat = HUGE_VAL;         ///< Candidates far slower than this are timed only roughly.
};

struct Finding {
  Measurement measurement;
  std::string plan;
};

struct TunerSetup {
  /// Called in each child process.
  std::function<Workbench()> open;
  /// Called in this process, as soon as all of a job's candidates are verified or rejected.
  std::function<void(size_t job, const std::vector<Finding>&)> finished;
  /// A child that reports nothing for this long has hung.
  std::chrono::milliseconds patience = std::chrono::minutes(2);
};

/// Builds, checks and times every candidate of every job, in a child process. A candidate that crashes, hangs or breaks
/// the device is rejected with that reason, and a new child goes on with the rest.
void tune(const std::vector<TuningJob>& jobs, const TunerSetup& setup);

}  // namespace smelt
