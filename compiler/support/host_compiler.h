#pragma once

#include <string>
#include <vector>

#include "compiler/support/process.h"

namespace smelt {

/// Compiles one C++17 file with $CXX or c++. Its folder is on the include path.
ProcessResult run_host_compiler(const fs::path& source, const fs::path& product, const std::vector<std::string>& flags);

/// Throws an EnvironmentError that says `what` could not be built.
void build_shared_library(const fs::path& source, const fs::path& library, const std::vector<std::string>& flags,
                          std::string_view what);

}  // namespace smelt
