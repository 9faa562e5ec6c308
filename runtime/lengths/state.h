#pragma once

#include "runtime/lengths/solver.h"
#include "runtime/model.h"

namespace smelt::runtime {

/// The tensors that a model carries from run to run, for one thread at a time. Each lies in row-major order of its
/// capacity, and the host keeps its true shape. Only the constructor allocates.
///
/// An event orders all work on it, so each use may be on another stream.
class State {
 public:
  /// It starts reset.
  State(std::shared_ptr<const Model> model, const Rules& rules);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { release(); }

  /// Makes every tensor zeros of an open shape: the next run's inputs decide it.
  void reset(cudaStream_t stream);
  void copy_from(State& source, cudaStream_t stream);
  /// Forgets what runs have appended past `length`.
  void roll_back(int64_t length);
  /// These two wait. `data` is dense in the true shape, on the host or the device.
  void write(int index, const int64_t* shape, const void* data, cudaStream_t stream);
  void read(int index, void* data, cudaStream_t stream);

  /// Where it is open, the one that it would have if all dimensions were 0.
  const Extents& shape(int index) const { return tensors_[checked(index)].shape; }
  /// Along the axis that runs append to, or -1 where there is none.
  int64_t length() const;
  const Model& model() const { return *model_; }

  // For runs.

  /// Null where it is open.
  const int64_t* known_shape(size_t index) const;
  char* buffer(size_t index) const { return tensors_[index].buffer; }
  char* spare_buffer(size_t index) const { return tensors_[index].spare; }
  /// Whether the host would see no difference after that run.
  bool stays_the_same(Span<StateUpdate> updates, const Solver& solution) const;
  /// Takes the shapes and buffers that the run leaves.
  void advance(Span<StateUpdate> updates, const Solver& solution);
  /// They go before and after work on the tensors.
  void acquire(cudaStream_t stream);
  void mark(cudaStream_t stream);

 private:
  struct Tensor {
    char* buffer = nullptr;
    char* spare = nullptr;  ///< Where some variant replaces it.
    Extents shape;
    Extents open_shape;
    bool is_open = true;
  };

  void allocate_tensors();
  void release() noexcept;
  size_t checked(int index) const;
  /// As `acquire`, for all but runs.
  void begin(cudaStream_t stream, const char* action);
  /// Between a tensor and dense memory, either way, and waits.
  void transfer(size_t index, const int64_t* shape, char* dense, bool writes, cudaStream_t stream);

  std::shared_ptr<const Model> model_;
  const Rules& rules_;
  DeviceMemory memory_;
  size_t bytes_ = 0;
  Event last_use_;
  std::vector<Tensor> tensors_;
  int64_t shortest_length_ = 0;  ///< Runs have overwritten what a shorter state held.
};

}  // namespace smelt::runtime
