#include "compiler/tools/audit/libraries.h"

#include <algorithm>
#include <deque>
#include <regex>

#include "compiler/backends/gpu/cudnn_install.h"

namespace smelt::audit {
namespace {

/// The libraries of a folder that have a version. Of one library's names, the soname is the shortest and sorts first.
std::set<std::string> versioned_libraries_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("lib") && name.find(".so.") != name.npos) names.insert(name);
  }
  return names;
}

/// The rest is the system's or the driver's.
bool is_shipped(const std::string& name) {
  static const std::regex kShipped("lib(cudnn|cublas|cudart|nvrtc|nvJitLink).*");
  return std::regex_match(name, kShipped);
}

}  // namespace

CudnnLibraries::CudnnLibraries(const fs::path& folder, std::vector<fs::path> other_folders)
    : folders_(std::move(other_folders)) {
  folders_.insert(folders_.begin(), folder);
  const std::string suffix = ".so" + fs::path(kCudnnSoname).extension().string();
  for (const std::string& name : versioned_libraries_in(folder)) {
    if (name.starts_with("libcudnn") && name.ends_with(suffix)) files_[name] = read_shared_library(folder / name);
  }
}

std::string CudnnLibraries::exporter(const std::string& routine) const {
  for (const auto& [name, file] : files_) {
    if (name != kCudnnSoname && file.routines.contains(routine)) return name;
  }
  return files_.at(kCudnnSoname).routines.contains(routine) ? kCudnnSoname : "";
}

/// `name` may lack its version.
fs::path CudnnLibraries::locate(const std::string& name, const std::vector<fs::path>& run_path) const {
  for (const auto& [own, file] : files_) {
    if (own.starts_with(name)) return folders_[0] / own;
  }
  for (const std::vector<fs::path>* folders : {&run_path, &folders_}) {
    for (const fs::path& folder : *folders) {
      for (const std::string& candidate : versioned_libraries_in(folder)) {
        if (candidate.starts_with(name)) return (folder / candidate).lexically_normal();
      }
    }
  }
  return {};
}

std::vector<Library> CudnnLibraries::loaded_with(const std::set<std::string>& exporters) const {
  std::vector<Library> libraries;
  std::deque<SharedLibrary> contents;  // It grows while its elements are in use.
  const auto add = [&](const std::string& wanted, const std::vector<fs::path>& run_path, bool always_loaded) {
    const fs::path path = locate(wanted, run_path);
    const std::string name = path.empty() ? wanted : path.filename().string();
    if (std::ranges::find(libraries, name, &Library::name) != libraries.end()) return name;
    libraries.push_back({name, path, path.empty() ? 0 : static_cast<int64_t>(fs::file_size(path)), always_loaded});
    contents.push_back(path.empty()            ? SharedLibrary()
                       : files_.contains(name) ? files_.at(name)
                                               : read_shared_library(path));
    return name;
  };
  size_t followed = 0;
  const auto follow_needed = [&] {
    for (; followed < libraries.size(); ++followed) {
      const SharedLibrary& file = contents[followed];
      for (const std::string& needed : file.needed) {
        if (!is_shipped(needed)) continue;
        const std::string name = add(needed, file.run_path, libraries[followed].always_loaded);
        libraries[followed].loads.push_back(name);
      }
    }
  };

  if (!exporters.empty()) add(kCudnnSoname, {}, true);
  for (const std::string& name : exporters) add(name, {}, true);
  follow_needed();
  // The main library, which is first, mentions the files of all routines, and opens only those of the ones called.
  for (size_t index = 1; index < libraries.size(); ++index) {
    const SharedLibrary& file = contents[index];
    for (const std::string& mentioned : file.mentioned) {
      if (!is_shipped(mentioned)) continue;
      const std::string name = add(mentioned, file.run_path, false);
      Library& library = libraries[index];
      if (name != library.name && std::ranges::count(library.loads, name) == 0) library.may_load.push_back(name);
    }
    follow_needed();
  }
  return libraries;
}

}  // namespace smelt::audit
