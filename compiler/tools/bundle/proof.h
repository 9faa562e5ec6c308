#pragma once

#include <string>
#include <vector>

#include "compiler/support/files.h"

namespace smelt {

struct Proof {
  bool ran = false;
  std::string reason;  ///< Why it was skipped.
};

/// Runs a bundle's executable once, with the CUDA libraries of `other_folders` and of the system hidden, and checks
/// that it loaded none from outside the bundle. Throws EnvironmentError where that fails, unless this machine simply
/// has no GPU that fits.
Proof prove_self_contained(const fs::path& bundle, const std::string& name, const std::vector<fs::path>& other_folders);

}  // namespace smelt
