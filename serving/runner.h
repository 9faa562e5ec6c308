#pragma once

#include <optional>

#include "serving/gpu.h"
#include "serving/sequences.h"

namespace smelt::serving {

/// One of Triton's model instances: an instance of the model, a stream, and buffers that the largest batch fits.
class Runner {
 public:
  Runner(triton::Instance* handle, ServedModel& model, int device);

  /// Answers every request, in as few runs as the variants allow. One that fails does not fail another.
  void answer(triton::Request* const* requests, size_t count) noexcept;

 private:
  using Batch = std::vector<Request*>;

  std::vector<void*> allocate_buffers(std::vector<Tensor> Variant::* side);
  Variant fit(const Request& request, int64_t rows, api::State* state = nullptr) const;
  bool can_join(const Batch& batch, const Request& request) const;
  void answer_in_sequence(Request& request);
  /// Gives whether all got their results.
  bool answer_batch(const Batch& batch, api::State* state = nullptr);
  void gather(const Batch& batch, const Variant& variant) const;
  void run(const Variant& variant) const;
  void scatter(Request& request, const Variant& variant, int64_t first_row) const;

  triton::Instance* handle_;
  const ServedModel& model_;
  std::shared_ptr<api::Instance> instance_;
  GpuStream stream_;
  std::vector<std::shared_ptr<char>> memory_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
  std::optional<Sequences> sequences_;
};

}  // namespace smelt::serving
