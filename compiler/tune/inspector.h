#pragma once

#include <map>

#include "compiler/backends/gpu/device.h"

namespace smelt {

/// How far an output is from what was expected. It adds up over the tiles of a large one.
struct Difference {
  double squared_error = 0;
  double squared_expected = 0;
  double inexcusable = 0;   ///< Integers that differ, and floats of which just one is a NaN or a given infinity.
  double worst_excess = 0;  ///< The largest `|actual - expected| - tolerance * |expected|`.
};

/// Looks at device memory on the device, so that checking costs about as little as running.
class Inspector {
 public:
  explicit Inspector(Device& device);

  void compare(DType type, double tolerance, const std::byte* actual, const std::byte* expected, int64_t count,
               Difference& difference);
  /// `first` and `bytes` are multiples of 8.
  uint64_t checksum(const std::byte* first, int64_t bytes);
  /// Enqueues reads that push all else out of the GPU's cache.
  void evict_cache();

 private:
  /// A kernel that calls a function of kernels/inspection.cuh. It takes `count_` and `report_` after its parameters.
  const Device::Launcher& kernel(const std::string& body, const std::string& parameters, const std::string& arguments);
  const Device::Launcher& checksum_kernel();

  Device& device_;
  int64_t blocks_;
  std::map<std::string, Device::Launcher> kernels_;  ///< By source.
  Device::Memory count_;
  Device::Memory report_;
  Device::Memory eviction_;  ///< Starts with its own length in words.
};

}  // namespace smelt
