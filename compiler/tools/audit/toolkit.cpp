#include "compiler/tools/audit/toolkit.h"

#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/support/error.h"

namespace smelt::audit {
namespace {

Installation find_cuda() {
  for (const fs::path& lib : {find_nvrtc({}).value_or("").parent_path(), fs::path(SMELT_CUDA_LIB)}) {
    if (lib.empty()) continue;
    for (const char* folder : {"include", "targets/x86_64-linux/include"}) {
      const fs::path include = lib.parent_path() / folder;
      if (fs::exists(include / "cuda_runtime.h")) return {include, lib};
    }
  }
  return {};
}

}  // namespace

Toolkit find_toolkit(const std::string& cudnn_root) {
  const std::optional<CudnnInstall> cudnn = find_cudnn(cudnn_root);
  if (!cudnn) throw EnvironmentError("found no {}\nname its folder with --cudnn-root or CUDNN_ROOT", kCudnnSoname);
  return {find_cuda(), {cudnn->include_directory, cudnn->library_directory}};
}

}  // namespace smelt::audit
