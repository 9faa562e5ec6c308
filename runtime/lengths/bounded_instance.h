#pragma once

#include "runtime/instance.h"
#include "runtime/lengths/report.h"
#include "runtime/lengths/state.h"

namespace smelt::runtime {

/// An instance whose runs take true shapes, and a state. Only the constructor allocates.
class BoundedInstance final : public Instance {
 public:
  BoundedInstance(std::shared_ptr<const Model> model, const InstanceOptions& options, const Rules& rules);
  ~BoundedInstance() override { release_memory(); }

  /// Sets the state and the inputs' shapes of later runs, and gives the smallest variant that takes them. A null shape
  /// follows from the others. After a refusal, runs are refused too.
  int set_shapes(const std::shared_ptr<State>& state, const int64_t* const* input_shapes);
  /// Until the next `set_shapes`.
  void refuse_runs() {
    is_refused_ = true;
    is_solved_ = false;
    launched_.reset();
  }
  /// That of the next run. Each later run takes the next number.
  void set_seed(uint64_t seed) { seed_ = seed; }
  /// The true shapes that the last `set_shapes` or run found. Null where that was refused. An extent that comes from
  /// the data is its bound until the run has been waited for.
  const Variant* true_ports() const { return is_solved_ ? &solver_.ports() : nullptr; }
  const std::shared_ptr<const Model>& model() const { return model_; }
  /// For timing: later runs leave the state's shapes and buffers as they are, so each is like the first.
  void hold_state(bool holds) { holds_state_ = holds; }

  /// Also gives the outputs' shapes the extents that the last run measured.
  void synchronize(cudaStream_t stream) override;

 private:
  const Variant& ports_for_run(int variant) override;
  void launch(int variant, const Buffers& device, cudaStream_t stream, std::optional<size_t> step_count) override;
  void report_fault(const char* which_run) override;
  bool measures_outputs() const override;

  /// Finds the state, and completes `shapes_` with its tensors'.
  void gather_state_shapes();
  /// Adds the state's buffers and the lengths' to the caller's.
  Buffers all_buffers(int variant, const Buffers& device);
  void store_lengths(const VariantRules& variant, cudaStream_t stream);
  void release_memory() noexcept;

  std::shared_ptr<const Model> model_;
  const Rules& rules_;
  Solver solver_;
  DeviceMemory lengths_memory_;
  DeviceMemory stand_in_;  ///< Zeros, in place of the caller's empty buffers.
  std::optional<Report> report_;
  std::optional<int> launched_;  ///< The variant of the last run, unless the shapes have been set since.
  uint64_t seed_ = 0;
  std::weak_ptr<State> chosen_state_;
  State* state_ = nullptr;  ///< The same, during a call.
  std::vector<Extents> input_shapes_;
  std::vector<const int64_t*> shapes_;  ///< As the solver takes them.
  std::vector<int32_t> lengths_;
  std::vector<const void*> inputs_;  ///< Of all ports.
  std::vector<void*> outputs_;
  bool is_refused_ = false;
  bool is_solved_ = false;
  bool holds_state_ = false;
};

}  // namespace smelt::runtime
