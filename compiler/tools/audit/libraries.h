#pragma once

#include <map>

#include "compiler/tools/audit/shared_library.h"

namespace smelt::audit {

/// A file of cuDNN or CUDA that an application has to ship, or may have to.
struct Library {
  std::string name;
  fs::path path;  ///< Empty where it was not found.
  int64_t bytes = 0;
  bool always_loaded = false;         ///< Else it is loaded on demand, as the engines that get chosen require.
  std::vector<std::string> loads;     ///< With it. The system's libraries and the driver are left out.
  std::vector<std::string> may_load;  ///< On demand.
};

/// The library files of one cuDNN installation.
class CudnnLibraries {
 public:
  /// `other_folders` are searched for the CUDA libraries that cuDNN loads. Throws EnvironmentError.
  CudnnLibraries(const fs::path& folder, std::vector<fs::path> other_folders);

  /// The file that implements a routine, or "" where none exports it. The main library exports them all, but only
  /// passes the calls on.
  std::string exporter(const std::string& routine) const;

  /// What calling routines of these files loads: first all that is always loaded, from the main library on.
  std::vector<Library> loaded_with(const std::set<std::string>& exporters) const;

 private:
  fs::path locate(const std::string& name, const std::vector<fs::path>& run_path) const;

  std::vector<fs::path> folders_;
  std::map<std::string, SharedLibrary> files_;
};

}  // namespace smelt::audit
