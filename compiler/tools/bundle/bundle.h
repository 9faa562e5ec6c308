#pragma once

#include <string>
#include <vector>

#include "compiler/support/files.h"

namespace smelt {

struct BundleOptions {
  std::vector<fs::path> models;  ///< Folders that `smelt compile` has built.
  fs::path output;
  bool as_libraries = false;     ///< Ship each model's shared library, header and Python module, not its executable.
  bool for_triton = false;       ///< Make a model repository for Triton Inference Server.
  bool forces_batching = false;  ///< There, join requests though the rows are not proven independent.
  std::vector<fs::path> library_folders;  ///< Searched for NVIDIA's files before the folders that were tuned with.
};

struct BundleReport {
  int64_t bytes = 0;
  int64_t weight_bytes = 0;
  std::vector<std::string> notes;  ///< For people: what was proven, skipped or not found.
};

/// Makes a folder that runs anywhere: the models, the unmodified library files that they load, the licences found
/// beside those, and a manifest with hashes. It replaces an earlier bundle, and on failure leaves the output as it was.
BundleReport make_bundle(const BundleOptions& options);

}  // namespace smelt
