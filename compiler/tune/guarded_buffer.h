#pragma once

#include "compiler/backends/gpu/device.h"

namespace smelt {

/// Device memory between two guard bands. Poison is a NaN in every float type, so reading it shows as well.
class GuardedBuffer {
 public:
  static constexpr uint8_t kPoison = 0xff;

  /// The data is aligned to `alignment` and, where that is below kAccessAlignment, to nothing more.
  GuardedBuffer(Device& device, int64_t bytes, int64_t alignment = kAccessAlignment);

  /// False where the device had too little memory.
  explicit operator bool() const { return memory_ != nullptr; }
  std::byte* data() const { return memory_.get() + start_; }
  int64_t bytes() const { return bytes_; }
  /// With the guard bands.
  std::byte* whole() const { return memory_.get(); }
  int64_t whole_bytes() const { return whole_bytes_; }

  void poison() const;
  bool guards_are_intact() const;

 private:
  Device* device_;
  int64_t start_;
  int64_t bytes_;
  int64_t whole_bytes_;
  Device::Memory memory_;
};

}  // namespace smelt
