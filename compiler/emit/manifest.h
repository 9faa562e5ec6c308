#pragma once

#include <optional>

#include "compiler/emit/project.h"

namespace smelt {

constexpr const char* kManifestName = "manifest.json";

/// The text of manifest.json. Bytes of a name that are not UTF-8 appear as U+FFFD.
std::string manifest_text(const Project& project, const FileTree& sources);

struct ManifestPort {
  std::string name;
  std::string type;
  Shape shape;
  Dims bounded_axes;

  bool operator==(const ManifestPort&) const = default;
};

struct ManifestVariant {
  std::vector<ManifestPort> inputs;
  std::vector<ManifestPort> outputs;
  std::string row_dependence;

  bool operator==(const ManifestVariant&) const = default;
};

/// What the manifest of an output folder says about its files.
struct Manifest {
  std::string name;
  std::string target;
  int min_driver = 0;
  std::vector<std::string> files;  ///< All that smelt wrote, the manifest aside. None leads out of the folder.
  std::string weights_path;
  bool embeds_weights = true;
  std::string weights_layout;
  int64_t weight_bytes = 0;
  size_t variant_count = 1;
  std::vector<ManifestVariant> variants;  ///< None in a manifest from before `row_dependence` and the function table.
  int64_t cudnn_version = 0;              ///< 0 without cuDNN.
  std::vector<std::string> libraries;
  std::vector<std::string> library_folders;
  std::vector<std::string> states;
  std::vector<std::string> kept_states;  ///< Those that no run changes, and so the caller must write.

  bool operator==(const Manifest&) const = default;
};

/// Nothing where the folder has no manifest that smelt wrote. Throws one of the InputErrors below.
std::optional<Manifest> read_manifest(const fs::path& directory);

/// Names the folder's manifest as damaged, with the way out.
[[noreturn]] void refuse_damaged_manifest(const fs::path& directory, std::string_view cause);
/// Throws an InputError where a change to the folder was interrupted halfway.
void refuse_unfinished(const fs::path& directory);

/// Whether the folder's CMakeLists.txt is one that smelt generated.
bool has_generated_project(const fs::path& directory);

}  // namespace smelt
