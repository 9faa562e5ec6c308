#pragma once

#include <cstdint>

#include "runtime/model.h"
#include "runtime/schedule.h"

namespace smelt::runtime {

struct InstanceOptions {
  void* arena = nullptr;  ///< The caller's device memory, or null for the instance to allocate its own.
  size_t arena_bytes = 0;
  bool host_runs = false;  ///< Whether to reserve the device buffers that `run_host` copies through.
};

/// Device buffers for a program's inputs and outputs, large enough for every variant.
class PortBuffers {
 public:
  explicit PortBuffers(const Program& program);

  Buffers buffers() const { return {inputs_.data(), outputs_.data()}; }
  void upload(const Variant& variant, const void* const* host_inputs, cudaStream_t stream) const;
  void download(const Variant& variant, void* const* host_outputs, cudaStream_t stream) const;

 private:
  DeviceMemory memory_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
};

/// An arena and the graphs that run in it, for one thread and one run at a time. Only the constructor allocates.
class Instance {
 public:
  Instance(std::shared_ptr<const Model> model, const InstanceOptions& options);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  virtual ~Instance() { release(); }

  static constexpr size_t kAllSteps = SIZE_MAX;
  /// Replays the graph. With a `step_count`, or where the caller is capturing the stream, launches steps one by one.
  void run(int variant, const Buffers& device, cudaStream_t stream, std::optional<size_t> step_count = {});
  /// As `run`, after the work so far on the `others` and the last run of this kind, and before their later work.
  void run_among(int variant, const Buffers& device, cudaStream_t stream, const cudaStream_t* others, int other_count);
  /// Copies in, runs, copies out and waits.
  void run_host(int variant, const Buffers& host, cudaStream_t stream);
  /// Waits for the stream and for the last `run_among`, and throws if a run has gone wrong.
  virtual void synchronize(cudaStream_t stream);

 protected:
  /// The caller's ports, in the sizes that they have in the run that follows. Throws where there can be no such run.
  virtual const Variant& ports_for_run(int variant) { return variant_at(model_->program(), variant); }
  /// As one graph, or else the first `step_count` steps one by one.
  virtual void launch(int variant, const Buffers& device, cudaStream_t stream, std::optional<size_t> step_count);
  /// Throws what has gone wrong on the GPU since the last call.
  virtual void report_fault(const char* which_run);
  /// Whether the sizes of the last run's outputs come from the data.
  virtual bool measures_outputs() const { return false; }

 private:
  void prepare(const InstanceOptions& options);
  void release() noexcept;
  char* prepare_arena(const InstanceOptions& options);
  void check_device_buffers(const Variant& variant, const Buffers& device) const;

  std::shared_ptr<const Model> model_;
  DeviceMemory own_arena_;
  char* arena_ = nullptr;
  MappedWords fault_word_;
  std::optional<PortBuffers> staging_;
  Event arrival_;                ///< Marks the work of another stream, for `run_among`.
  Event finish_;                 ///< Marks the end of the last `run_among` that was not captured.
  bool may_be_running_ = false;  ///< Whether `finish_` was recorded and not yet waited for.
  Stream capture_stream_;
  std::unique_ptr<PlanRunner> plans_;
  std::vector<Schedule> schedules_;  ///< By variant.
};

}  // namespace smelt::runtime
