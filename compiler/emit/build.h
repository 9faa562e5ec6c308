#pragma once

#include <vector>

#include "compiler/emit/output_folder.h"

namespace smelt {

/// Builds the staged tree of a folder with CMake, into its lib/ and bin/.
///
/// CMake works in the folder's .smelt-build, and sees the tree through links there, so that its paths are the same in
/// every compile and only what changed is built again. Unless `finish` is reached, that folder is discarded: its
/// objects would be newer than the old sources.
///
/// nvcc pastes paths into shell commands, and CMake takes `;` for a separator. So a folder whose path is not plain is
/// copied, and built in a temporary folder.
class StagedBuild {
 public:
  /// Throws an EnvironmentError that quotes the build's log.
  StagedBuild(const OutputFolder& folder, const std::vector<std::string>& products);

  /// After the folder was published: `cmake --build .smelt-build` then builds the folder's own files.
  void finish();

 private:
  bool prepare_build_folder();

  const OutputFolder& folder_;
  std::vector<fs::path> parts_;  ///< The tree's top-level entries.
  std::optional<Leftover> new_folder_;
  std::optional<Leftover> build_;
};

/// The links through which .smelt-build sees the folder. They are stale once its products are.
FileNames links_of_build_folder(const fs::path& folder);

}  // namespace smelt
