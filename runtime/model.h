#pragma once

#include "runtime/context.h"
#include "runtime/device.h"
#include "runtime/plans.h"
#include "runtime/weights.h"

namespace smelt::runtime {

struct ModelOptions {
  int device = -1;  ///< -1: the calling thread's current device.
  WeightsSource weights;
  bool owns_process = false;  ///< Nothing else in the process uses cuDNN.
};

/// A program in one CUDA context: its weights and restored plans. Any number of threads may share it.
class Model {
 public:
  Model(const Program& program, const ModelOptions& options);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() { release(); }

  const Program& program() const { return program_; }
  Context context() const { return context_; }
  char* weights() const { return weights_.get(); }
  /// Null without cuDNN.
  Plans* plans() const { return plans_.get(); }

 private:
  void upload(Bytes weights);
  void reserve_shared_memory(int device) const;
  void release() noexcept;

  const Program& program_;
  Context context_ = nullptr;
  DeviceMemory weights_;
  std::unique_ptr<Plans> plans_;
};

/// Throws where the program has no such variant.
const Variant& variant_at(const Program& program, int index);

/// The variant with the fewest input bytes among those whose inputs are on no axis shorter than `shapes`, or -1.
/// A null shape fits any.
int find_variant(const Program& program, const int64_t* const* shapes);

}  // namespace smelt::runtime
