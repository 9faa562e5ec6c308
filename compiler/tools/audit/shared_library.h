#pragma once

#include <set>
#include <vector>

#include "compiler/support/files.h"

namespace smelt::audit {

/// What an ELF shared library's file says of it. Reading it runs none of its code.
struct SharedLibrary {
  std::set<std::string> routines;   ///< The exported symbols that start with "cudnn".
  std::vector<std::string> needed;  ///< What the dynamic loader loads with it.
  std::vector<fs::path> run_path;
  /// The libraries that its strings name, up to ".so": those that it may open itself.
  std::set<std::string> mentioned;
};

/// Throws EnvironmentError.
SharedLibrary read_shared_library(const fs::path& path);

}  // namespace smelt::audit
