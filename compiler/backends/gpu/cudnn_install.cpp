#include "compiler/backends/gpu/cudnn_install.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/support/error.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using Paths = std::vector<fs::path>;

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

void add_library_folders(Paths& folders, const fs::path& root) {
  if (root.empty()) return;
  for (const char* folder :
       {"lib64", "lib", "lib/x86_64-linux-gnu", "targets/x86_64-linux/lib", "nvidia/cudnn/lib", "."}) {
    folders.push_back((root / folder).lexically_normal());
  }
}

Paths usual_folders() {
  Paths folders;
  for (const std::string& folder : split(environment_variable("LD_LIBRARY_PATH"), ':')) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  for (const char* variable : {"CUDAToolkit_ROOT", "CUDA_HOME", "CUDA_PATH"}) {
    add_library_folders(folders, environment_variable(variable));
  }
  if (const std::optional<fs::path> nvcc = find_on_path("nvcc")) {
    add_library_folders(folders, fs::canonical(*nvcc).parent_path().parent_path());
  }
  add_library_folders(folders, environment_variable("CONDA_PREFIX"));
  for (const char* root : {"/usr/local/cuda", "/usr/local", "/usr"}) add_library_folders(folders, root);
  return folders;
}

/// cuDNN's folder, and in a pip layout those of the packages beside it.
Paths folders_around(const fs::path& cudnn_directory) {
  if (cudnn_directory.empty()) return {};
  Paths folders;
  const fs::path packages = cudnn_directory.parent_path().parent_path();
  if (packages.filename() == "nvidia") {
    for (const fs::directory_entry& package : fs::directory_iterator(packages))
      folders.push_back(package.path() / "lib");
    std::ranges::sort(folders);
  }
  folders.insert(folders.begin(), cudnn_directory);
  return folders;
}

std::optional<fs::path> find_in(const Paths& folders, const std::string& name) {
  for (const fs::path& folder : folders) {
    if (is_file(folder / name)) return fs::canonical(folder) / name;
  }
  return std::nullopt;
}

}  // namespace

std::optional<CudnnInstall> find_cudnn(const std::string& root) {
  const std::string given = root.empty() ? environment_variable("CUDNN_ROOT") : root;
  Paths folders = given.empty() ? usual_folders() : Paths();
  add_library_folders(folders, given);
  const std::optional<fs::path> library = find_in(folders, kCudnnSoname);
  if (!library && given.empty()) return std::nullopt;
  if (!library) {
    throw EnvironmentError("there is no {} under {}\n{} must name the folder that holds cuDNN's lib and include",
                           kCudnnSoname, quote(given), root.empty() ? "CUDNN_ROOT" : "--cudnn-root");
  }
  const fs::path folder = library->parent_path();
  const std::optional<fs::path> header =
      find_in({folder / "../include", folder / "../../include/x86_64-linux-gnu", folder / "../../include"}, "cudnn.h");
  return CudnnInstall{.library_directory = folder, .include_directory = header ? header->parent_path() : ""};
}

std::optional<fs::path> find_nvidia_library(const std::string& soname, const fs::path& cudnn_directory) {
  const std::optional<fs::path> near = find_in(folders_around(cudnn_directory), soname);
  return near ? near : find_in(usual_folders(), soname);
}

std::optional<fs::path> find_nvrtc(const fs::path& cudnn_directory) {
  for (const Paths& folders : {usual_folders(), folders_around(cudnn_directory)}) {
    for (const fs::path& folder : folders) {
      for (int major = 19; major >= 12; --major) {
        if (auto found = find_in({folder}, fmt::format("libnvrtc.so.{}", major))) return found;
      }
    }
  }
  return std::nullopt;
}

std::set<std::string> requested_cudnn_parts(const fs::path& graph_library) {
  // It keeps each name as a C string without a version, such as "libcudnn_heuristic.so".
  const std::string bytes = read_file(graph_library);
  std::set<std::string> parts;
  for (size_t at = 0; (at = bytes.find("libcudnn_", at)) != std::string::npos; ++at) {
    const std::string_view name = bytes.c_str() + at;
    const size_t stem = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
    if (stem != std::string::npos && name.substr(stem) == ".so") parts.insert(std::string(name) + ".9");
  }
  return parts;
}

bool is_foreign_cudnn_part(const fs::path& loaded, const fs::path& cudnn_directory) {
  const std::string name = loaded.filename();
  return name.starts_with("libcudnn_") && !is_file(cudnn_directory / (name.substr(0, name.find('.')) + ".so.9"));
}

std::string cudnn_version_text(int64_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace smelt
