#pragma once

#include <compare>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/backends/gpu/device.h"

/// What this machine has. NVIDIA's libraries are loaded in a child, so that a broken one only throws EnvironmentError.
namespace smelt::doctor {

struct Version {
  int major = 0;
  int minor = 0;

  /// From CUDA's own numbering, in which 12.8 is 12080.
  static Version of_cuda(int64_t number) {
    return {static_cast<int>(number / 1000), static_cast<int>(number % 1000 / 10)};
  }
  std::string text() const { return std::to_string(major) + "." + std::to_string(minor); }
  auto operator<=>(const Version&) const = default;
};

struct Driver {
  Version cuda;                ///< The newest CUDA that it knows.
  std::string failure;         ///< Why it does not start. Having no GPU in sight is no failure.
  std::optional<GpuInfo> gpu;  ///< The first visible one.
};

/// Nothing where there is no libcuda.so.1.
std::optional<Driver> probe_driver();

struct Nvrtc {
  Version version;
  std::vector<int> targets;
};

Nvrtc probe_nvrtc(const fs::path& library);

struct Cudnn {
  int64_t version = 0;
  Version cuda;                            ///< That it was built for.
  std::vector<std::string> foreign_parts;  ///< Files of another installation that it loads.
  bool refuses_parts = false;              ///< Whether it finds that their version is not its own.
};

Cudnn probe_cudnn(const CudnnInstall& install);

/// As cudnnGetVersion would give it, or nothing where the headers do not say.
std::optional<int64_t> cudnn_header_version(const CudnnInstall& install);

struct Tool {
  fs::path path;
  Version version;  ///< 0.0 where it does not say.
};

// Each is the one that the build of a generated project would take.
std::optional<Tool> find_cmake();
std::optional<Tool> find_nvcc();
std::optional<Tool> find_host_compiler();

/// The architectures that it compiles for, as 90 for sm_90.
std::set<int> nvcc_targets(const Tool& nvcc);

/// Compiles an empty kernel as a generated project would, and gives nvcc's complaint, or nothing. A success is
/// remembered in the cache directory.
std::optional<std::string> try_nvcc(const Tool& nvcc, const Tool& host_compiler, std::optional<int> sm);

}  // namespace smelt::doctor
