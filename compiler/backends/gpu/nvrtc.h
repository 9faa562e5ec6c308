#pragma once

#include <memory>
#include <string>

#include "compiler/ir/program/program.h"
#include "compiler/support/files.h"

namespace smelt {

/// Loads NVRTC and its builtins. cuDNN and NVRTC look for them only on the library path, where a toolkit need not be.
/// Gives NVRTC's path, or throws EnvironmentError.
fs::path preload_nvrtc(const fs::path& cudnn_directory);

struct CompiledKernel {
  std::string cubin;  ///< Exports the kernel under its name.
  int64_t registers = 0;
  int64_t spilled_bytes = 0;  ///< That a thread stores for lack of registers.
  int64_t stack_bytes = 0;    ///< Of local memory, for those and for arrays that are indexed at run time.
};

/// Compiles native kernels to machine code for the tuner. It needs no GPU, and is safe to use from several threads.
class KernelCompiler {
 public:
  /// Throws EnvironmentError where NVRTC cannot be found.
  KernelCompiler(const GpuModel& gpu, const fs::path& cudnn_directory);

  /// The result is kept in the cache directory.
  CompiledKernel compile(const KernelCode& kernel) const;

 private:
  struct Api;

  std::shared_ptr<const Api> api_;
  std::vector<std::string> options_;
  std::string context_;  ///< All that affects a result besides the kernel's source and its headers.
};

}  // namespace smelt
