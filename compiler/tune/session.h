#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "compiler/tune/records.h"
#include "compiler/tune/tuner.h"

namespace smelt {

/// The GPU and cuDNN that a program is compiled for.
struct Target {
  GpuModel model;
  std::string gpu;                    ///< Whose records count. Empty where there are none and no GPU.
  bool gpu_present = false;           ///< Whether that very GPU is here.
  std::optional<CudnnInstall> cudnn;  ///< Nothing where cuDNN is not to be used.
  /// Jit or Full: that set's engines run wherever one is verified, however fast a native kernel is.
  CudnnSet forced = CudnnSet::None;
  int64_t multiprocessors = 0;  ///< As in `model`, but 0 where the GPU is not here and its records do not say.
};

/// Gives the measurements for tasks: from the records where they have them, and else by tuning, which it records.
class TuningSession {
 public:
  /// With `locked` it never tunes and never writes the records.
  TuningSession(Target target, Records records, bool locked);

  const Target& target() const { return target_; }
  Records& records() { return records_; }

  /// For each task, its candidates from all backends; equal tasks are tuned once. Where it cannot tune, a task keeps
  /// what still applies of another smelt's record, or else gets the native backend's best guess, with a time of 0. If
  /// locked, throws an InputError that lists what is missing, unless another smelt tuned this model.
  std::vector<std::vector<Measurement>> measure(const std::vector<const Task*>& tasks);

  /// Asked where the tasks do not show that another smelt tuned the model, since passes may have reshaped its layers.
  void recognise_model_by(std::function<bool()> was_tuned_earlier) {
    was_tuned_earlier_ = std::move(was_tuned_earlier);
  }

  /// Whether the records know this task only from another version of smelt, or not at all though that tuned the model.
  bool is_outdated(const Task& task) const { return outdated_.contains(task.signature()); }

  /// Whether cuDNN's engines for a task are worth trying, given what native kernels they would have to beat.
  bool asks_cudnn(const Task& task, const std::vector<Measurement>& rivals) const;

  /// The serialised plan of each cuDNN candidate. One that the plan cache lacks is built again, which needs the GPU.
  std::vector<std::string> plans(const std::vector<std::pair<const Task*, Candidate>>& choices);

 private:
  /// A distinct task, and the records that it needs.
  struct Problem {
    const Task* task = nullptr;
    std::vector<RecordKey> keys;  ///< cuDNN's, where it is asked, and then the native one.
  };

  RecordKey key_for(const Task& task, BackendId backend) const;
  const Record* usable_record(const Problem& problem, const RecordKey& key) const;
  fs::path cudnn_directory() const;
  Workbench open_workbench(bool with_cudnn) const;
  std::vector<Measurement> native_measurements(const Problem& problem) const;
  void tune_missing(const std::vector<Problem>& problems, BackendId backend);
  void store(const Task& task, const RecordKey& key, const std::vector<Finding>& findings);
  void observe_new_engines(const std::vector<Problem>& problems);
  void note_outdated(const std::vector<Problem>& problems, const std::vector<const Task*>& tasks);
  void refuse_misses(const std::vector<Problem>& problems) const;

  Target target_;
  Records records_;
  bool locked_;
  std::function<bool()> was_tuned_earlier_ = [] { return false; };
  std::set<std::string> outdated_;   ///< Signatures.
  bool has_reported_cudnn_ = false;  ///< That the records lack it.
};

}  // namespace smelt
