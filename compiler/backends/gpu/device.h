#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/program/program.h"
#include "compiler/support/files.h"

namespace smelt {

struct GpuInfo {
  std::string name;
  GpuModel model;
};

/// What the tuner needs of a GPU. All work goes on one stream, in order. Failures throw EnvironmentError.
class Device {
 public:
  using Memory = std::shared_ptr<std::byte>;
  using Launcher = std::function<void(std::vector<void*> arguments)>;

  virtual ~Device() = default;

  /// Aligned to kBufferAlignment. Null where the memory is not there.
  virtual Memory allocate(int64_t bytes) = 0;
  virtual void fill(std::byte* first, uint8_t value, int64_t bytes) = 0;
  /// Either side may be the host's. It has finished on return.
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;
  /// Waits for all work. Gives what went wrong, after which the device is of no more use to this process.
  virtual std::optional<std::string> finish() = 0;

  /// Compiles and loads a kernel. Several threads may do so at once.
  virtual Launcher load(const KernelCode& kernel) = 0;

  /// Records what `enqueue` enqueues, and replays it `runs` times, each after `prepare`. Gives the median microseconds.
  virtual double time(const std::function<void()>& enqueue, const std::function<void()>& prepare, int runs) = 0;

  /// The cudaStream_t, for cuDNN.
  virtual void* stream() = 0;
  virtual int64_t cache_bytes() = 0;
};

/// The first visible GPU, if there is one. A process that has called this or open_gpu must not fork.
std::optional<GpuInfo> query_gpu();
/// Kernels are compiled for `target`, which is that GPU or one that it stands in for.
std::unique_ptr<Device> open_gpu(const GpuModel& target, const fs::path& cudnn_directory);

}  // namespace smelt
