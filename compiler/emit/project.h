#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/emit/emit.h"

namespace smelt {

/// Contents, by path within the output folder.
using FileTree = std::map<std::string, std::string>;

/// A state tensor, as all variants have it.
struct ProjectState {
  ProgramPort port;  ///< Its shape is the capacity.
  std::string label;
  std::string next_name;  ///< Of the output that is its next value. Empty where no variant has one.
  std::string next_label;
};

/// What the sources and the manifest both say about a model, beyond its variants themselves.
struct Project {
  Project(const std::vector<Variant>& variants, const EmitOptions& options);

  bool uses_cudnn() const { return cudnn_set != CudnnSet::None; }
  bool has_lengths() const { return program.lengths != nullptr; }
  bool has_seed() const;
  /// Whether the shape of an output comes from the data.
  bool measures(size_t output) const;

  const std::vector<Variant>& variants;
  const Program& program;  ///< The first variant's, for what all have in common: name, target and weights.
  EmitOptions options;
  CudnnSet cudnn_set = CudnnSet::None;  ///< The largest that any variant needs.
  CudnnInstall cudnn;
  int multiprocessors = 0;  ///< That cuDNN's plans were built for; 0 without plans, or where it is not known.
  int64_t arena_bytes = 0;  ///< Of the largest variant.
  int64_t arena_lower_bound_bytes = 0;
  bool embeds_weights;
  std::string weights_path;
  std::string weights_layout;
  std::vector<std::string> libraries;  ///< Sonames, sorted.
  /// Where those were when the program was tuned, cuDNN's own folder first.
  std::vector<std::string> library_folders;
  std::vector<std::string> input_labels;  ///< Of the caller's ports alone.
  std::vector<std::string> output_labels;
  std::vector<ProjectState> states;
};

/// Every file but the manifest.
FileTree generate_sources(const Project& project);

/// The files that building the project of this name adds to its folder.
std::vector<std::string> built_products(const std::string& name);

}  // namespace smelt
