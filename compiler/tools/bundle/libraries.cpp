#include "compiler/tools/bundle/libraries.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/emit/names.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// pip's libraries lie deepest: site-packages/nvidia/cudnn/lib.
constexpr int kPackageDepth = 4;

/// 0 where the folder has no usable cuDNN. The graph library is asked, since it needs no other file and no GPU.
int64_t cudnn_version_in(const fs::path& folder) {
  void* library = dlopen((folder / "libcudnn_graph.so.9").c_str(), RTLD_LAZY);
  if (library == nullptr) return 0;
  const auto get_version = reinterpret_cast<size_t (*)()>(dlsym(library, "cudnnGetVersion"));
  return get_version != nullptr ? static_cast<int64_t>(get_version()) : 0;
}

fs::path folder_of_cudnn(int64_t version, const std::vector<fs::path>& folders) {
  std::string seen;
  for (const fs::path& folder : folders) {
    const int64_t found = cudnn_version_in(fs::absolute(folder));
    if (found == version) return folder;
    seen += fmt::format("\n{} has {}", quote(folder.string()), found == 0 ? "none" : cudnn_version_text(found));
  }
  throw EnvironmentError("cannot find cuDNN {}, which the plans were built with{}\nname its folder with --library-dir",
                         cudnn_version_text(version), seen);
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code unreadable;
  return {fs::directory_iterator(folder, unreadable), fs::directory_iterator()};
}

void add_licences_in(const fs::path& folder, std::set<fs::path>& licences) {
  for (const fs::path& path : entries_of(folder)) {
    const std::string name = upper_case(path.filename().string());
    const bool is_licence = name.find("LICENSE") != std::string::npos || name.starts_with("LICENCE") ||
                            name.starts_with("EULA") || name == "COPYRIGHT";
    if (is_licence && fs::is_regular_file(path)) licences.insert(path);
  }
}

bool mentions(const fs::path& file, const std::string& text) {
  std::error_code unreadable;
  return fs::is_regular_file(file, unreadable) && read_file(file).find(text) != std::string::npos;
}

void add_pip_licences(const fs::path& site, const std::string& name, std::set<fs::path>& licences) {
  for (const fs::path& package : entries_of(site)) {
    if (package.extension() != ".dist-info" || !mentions(package / "RECORD", "/" + name + ",")) continue;
    add_licences_in(package, licences);
    add_licences_in(package / "licenses", licences);
  }
}

void add_conda_licences(const fs::path& prefix, const std::string& name, std::set<fs::path>& licences) {
  for (const fs::path& record : entries_of(prefix / "conda-meta")) {
    if (!mentions(record, "/" + name + "\"")) continue;
    const auto package = nlohmann::json::parse(read_file(record), nullptr, false);
    if (!package.is_object()) continue;
    add_licences_in(fs::path(package.value("extracted_package_dir", "")) / "info/licenses", licences);
  }
}

/// libcudnn_graph.so.9 is in share/doc/libcudnn9-cuda-13, and libnvrtc.so.13 in share/doc/cuda-nvrtc-13-0.
void add_system_licences(const fs::path& prefix, const std::string& name, std::set<fs::path>& licences) {
  const std::string stem = name.substr(std::string_view("lib").size());
  const std::string family = stem.substr(0, stem.find_first_of("._-L"));
  for (const fs::path& package : entries_of(prefix / "share/doc")) {
    if (package.filename().string().find(family) != std::string::npos) add_licences_in(package, licences);
  }
}

}  // namespace

std::map<std::string, fs::path> find_libraries(const std::set<std::string>& sonames, int64_t cudnn_version,
                                               const std::vector<fs::path>& folders) {
  std::map<std::string, fs::path> paths;
  if (sonames.empty()) return paths;
  const fs::path home = folder_of_cudnn(cudnn_version, folders);
  for (const std::string& soname : sonames) {
    std::vector<fs::path> places{home};
    if (!soname.starts_with("libcudnn")) places.insert(places.end(), folders.begin(), folders.end());
    const auto place = std::ranges::find_if(places, [&](const fs::path& in) { return fs::exists(in / soname); });
    if (place == places.end()) {
      throw EnvironmentError("cannot find {}, which the model loads with the cuDNN in {}\n{}", soname,
                             quote(home.string()),
                             places.size() == 1 ? "install that cuDNN in full" : "name its folder with --library-dir");
    }
    paths[soname] = fs::canonical(*place / soname);
  }
  return paths;
}

std::set<fs::path> find_licences(const fs::path& library) {
  const std::string name = library.filename();
  std::set<fs::path> licences;
  fs::path folder = library.parent_path();
  for (int depth = 0; depth < kPackageDepth && licences.empty(); ++depth, folder = folder.parent_path()) {
    add_pip_licences(folder, name, licences);
    add_pip_licences(folder / "dist-info", name, licences);
    add_conda_licences(folder, name, licences);
    add_system_licences(folder, name, licences);
    // Further up than an archive's or a toolkit's own root, a loose licence is somebody else's.
    if (licences.empty() && (depth < 2 || fs::exists(folder / "bin/nvcc"))) add_licences_in(folder, licences);
  }
  return licences;
}

}  // namespace smelt
