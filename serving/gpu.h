// What the backend itself asks of a GPU. It goes to the driver, so that building it takes no CUDA Toolkit.
#pragma once

#include <cstddef>
#include <memory>

namespace smelt::serving {

/// A stream in a GPU's primary context, where Triton's buffers are too. Any one thread at a time may use it.
class GpuStream {
 public:
  explicit GpuStream(int device);

  void* handle() const { return stream_.get(); }
  /// Null for 0 bytes.
  std::shared_ptr<char> allocate(size_t bytes) const;
  /// Either side may be on the host or on any GPU. Both must last until `wait`.
  void copy(void* to, const void* from, size_t bytes) const;
  void wait() const;

 private:
  void* context_ = nullptr;
  std::shared_ptr<void> stream_;
};

}  // namespace smelt::serving
