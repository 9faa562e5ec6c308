#pragma once

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "compiler/backends/gpu/device.h"
#include "compiler/backends/native/host_runner.h"

namespace smelt {

/// Runs the tuner's kernels on the CPU. Everything takes the same time.
class HostDevice : public Device {
 public:
  Memory allocate(int64_t bytes) override {
    void* memory = nullptr;
    if (posix_memalign(&memory, kBufferAlignment, bytes + 1) != 0) return nullptr;
    return {static_cast<std::byte*>(memory), std::free};
  }
  void fill(std::byte* first, uint8_t value, int64_t bytes) override { std::memset(first, value, bytes); }
  void copy(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  std::optional<std::string> finish() override { return fault; }

  /// Built kernels are remembered, so those that a test loads before it forks cost its children nothing.
  Launcher load(const KernelCode& kernel) override {
    const std::scoped_lock lock(mutex);
    const HostKernels& library = built.try_emplace(kernel.source, std::vector{&kernel}).first->second;
    return [kernel, library](std::vector<void*> arguments) { library.run(kernel, std::move(arguments)); };
  }

  /// Saves starting the compiler for each.
  static void build_together(const std::vector<KernelCode>& kernels) {
    std::vector<const KernelCode*> all;
    for (const KernelCode& kernel : kernels) all.push_back(&kernel);
    const HostKernels library(all);
    const std::scoped_lock lock(mutex);
    for (const KernelCode& kernel : kernels) built.emplace(kernel.source, library);
  }

  double time(const std::function<void()>& enqueue, const std::function<void()>& /*prepare*/, int /*runs*/) override {
    enqueue();
    return 10;
  }

  void* stream() override { return nullptr; }
  int64_t cache_bytes() override { return 1024; }

  std::optional<std::string> fault;

 private:
  static inline std::mutex mutex;
  static inline std::map<std::string, HostKernels> built;
};

}  // namespace smelt
