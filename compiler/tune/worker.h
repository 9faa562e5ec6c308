#pragma once

#include "compiler/support/child_process.h"
#include "compiler/tune/tuner.h"

namespace smelt {

/// That at which candidates are built, or compiles that run side by side would starve whichever of them holds the GPU.
constexpr int kLowestPriority = 19;

/// What is known of a job so far. A new worker inherits it, and takes up from there.
struct JobState {
  bool finished = false;
  std::vector<Finding> findings;
  /// They were being built, with others, when a worker died. They are built one at a time now.
  std::vector<Candidate> suspects;
};

/// What a worker tells its parent.
struct WorkerReport {
  enum class Kind : uint8_t {
    Started,  ///< On `candidate`; if the worker dies before Stopped, that is to blame.
    Stopped,
    Found,
    Finished,  ///< With the job.
    Waiting,   ///< For another process to leave the GPU, for however long.
    Lost,      ///< The device, through `finding`'s candidate. The worker ends.
  };

  Kind kind = Kind::Started;
  size_t job = 0;
  Finding finding;

  std::string encode() const;
  static WorkerReport decode(const std::string& message);
};

/// Stands for a backend's listing of candidates, which may crash too.
inline Candidate listing_of(BackendId backend) { return {backend, "listing"}; }

/// The child's side of `tune`.
void run_worker(const std::vector<TuningJob>& jobs, const std::vector<JobState>& states, const Workbench& bench,
                const ChildProcess::Send& send);

}  // namespace smelt
