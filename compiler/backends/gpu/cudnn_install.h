#pragma once

#include <optional>
#include <set>
#include <string>

#include "compiler/ir/program/program.h"
#include "compiler/support/files.h"

namespace smelt {

inline constexpr const char* kCudnnSoname = "libcudnn.so.9";

/// Finds cuDNN 9 under `root`, or if that is empty under $CUDNN_ROOT, in a system, conda or pip layout; either throws
/// EnvironmentError where it is not there. With neither, looks in the usual places, and may find nothing.
/// It loads nothing, and leaves `version` at 0.
std::optional<CudnnInstall> find_cudnn(const std::string& root);

/// Finds an NVIDIA library by its soname: beside cuDNN or in its sibling pip packages first, if `cudnn_directory` is
/// not empty, then in the CUDA Toolkit and the usual places.
std::optional<fs::path> find_nvidia_library(const std::string& soname, const fs::path& cudnn_directory);

/// The newest NVRTC of the CUDA Toolkit, or else the one that came with cuDNN.
std::optional<fs::path> find_nvrtc(const fs::path& cudnn_directory);

/// The parts that cuDNN's graph library loads by name, as sonames, whether or not its installation has them.
std::set<std::string> requested_cudnn_parts(const fs::path& graph_library);

/// Whether a loaded file is a part of another cuDNN than the one in `cudnn_directory`. cuDNN asks the dynamic loader
/// for its parts, and so takes one that its own installation lacks from wherever the host has it.
bool is_foreign_cudnn_part(const fs::path& loaded, const fs::path& cudnn_directory);

/// 91900 gives "9.19.0".
std::string cudnn_version_text(int64_t version);

}  // namespace smelt
