#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/support/files.h"

namespace smelt {

struct ProcessResult {
  int status = 0;      ///< The exit status, or 128 plus the number of the signal that ended it.
  std::string output;  ///< Standard output and standard error, interleaved.
};

/// Runs a program from PATH, without a shell, and waits for it. `environment` overrides inherited variables.
/// It and its children end when this process does. Throws EnvironmentError where it cannot be started.
ProcessResult run_process(const std::vector<std::string>& command,
                          const std::map<std::string, std::string>& environment = {});

std::optional<fs::path> find_on_path(const std::string& program);

}  // namespace smelt
