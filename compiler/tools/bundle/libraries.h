#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/support/files.h"

namespace smelt {

/// Finds each soname in `folders`, taking all of cuDNN's own files from the first folder that has its exact version.
/// Throws EnvironmentError.
std::map<std::string, fs::path> find_libraries(const std::set<std::string>& sonames, int64_t cudnn_version,
                                               const std::vector<fs::path>& folders);

/// The licence texts that pip, conda, a system package or an archive installed with a library.
std::set<fs::path> find_licences(const fs::path& library);

}  // namespace smelt
