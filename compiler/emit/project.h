#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/emit/emit.h"

namespace smelt {

/// Contents, by path within the output folder.
using FileTree = std::map<std::string, std::string>;

/// What the sources and the manifest both say about a program, beyond the program itself.
struct Project {
  Project(const Program& program, const EmitOptions& options);

  bool uses_cudnn() const { return program.cudnn_set != CudnnSet::None; }

  const Program& program;
  EmitOptions options;
  bool embeds_weights;
  std::string weights_path;
  /// A hash of all that decides where each weight lies, and of no weight's value.
  std::string weights_layout;
  std::vector<std::string> libraries;  ///< Sonames, sorted.
  /// Where those were when the program was tuned, cuDNN's own folder first.
  std::vector<std::string> library_folders;
  std::vector<std::string> input_labels;
  std::vector<std::string> output_labels;
};

/// Every file but the manifest.
FileTree generate_sources(const Project& project);

/// The files that building the project of this name adds to its folder.
std::vector<std::string> built_products(const std::string& name);

}  // namespace smelt
