#pragma once

#include <memory>
#include <string>

#include "compiler/ir/program/program.h"
#include "compiler/support/files.h"

namespace smelt {

/// Loads NVRTC and its builtins. cuDNN and NVRTC look for them only on the library path, where a toolkit need not be.
/// Gives NVRTC's path, or throws EnvironmentError.
fs::path preload_nvrtc(const fs::path& cudnn_directory);

/// Compiles native kernels to machine code for the tuner. It needs no GPU, and is safe to use from several threads.
class KernelCompiler {
 public:
  /// Throws EnvironmentError where NVRTC cannot be found.
  KernelCompiler(int sm, const fs::path& cudnn_directory);

  /// A cubin that exports the kernel under its name. It is kept in the cache directory.
  std::string compile(const KernelCode& kernel) const;

 private:
  struct Api;

  std::shared_ptr<const Api> api_;
  std::string architecture_;
  std::string context_;  ///< All that affects a result besides the kernel's own source.
};

}  // namespace smelt
