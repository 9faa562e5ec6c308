#include "compiler/emit/emit.h"

#include <set>

#include "compiler/emit/manifest.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// The files of a folder that smelt wrote or built.
std::set<std::string> own_files(const fs::path& directory) {
  const std::optional<Manifest> manifest = read_manifest(directory);
  if (!manifest) return {};
  std::set<std::string> files(manifest->files.begin(), manifest->files.end());
  for (const std::string& product : built_products(manifest->name)) files.insert(product);
  files.insert(kManifestName);
  return files;
}

bool holds(const fs::path& path, const std::string& contents) {
  std::error_code missing;
  return fs::file_size(path, missing) == contents.size() && read_file(path) == contents;
}

void refuse_foreign(const fs::path& directory, const std::string& path, const std::set<std::string>& own) {
  std::error_code missing;
  if (own.contains(path) || !fs::exists(fs::symlink_status(directory / path, missing))) return;
  throw InputError("{} is in the way, and smelt did not write it\nchoose another folder with -o, or move that file",
                   quote((directory / path).string()));
}

/// Also removes the folders that this leaves empty.
void remove_stale(const fs::path& directory, const fs::path& path) {
  std::error_code error;
  fs::remove(directory / path, error);
  if (error) throw EnvironmentError("cannot remove {}: {}", quote((directory / path).string()), error.message());
  for (fs::path folder = path.parent_path(); !folder.empty(); folder = folder.parent_path()) {
    if (fs::is_directory(fs::symlink_status(directory / folder, error))) fs::remove(directory / folder, error);
  }
}

}  // namespace

void check_output_directory(const fs::path& directory) {
  std::error_code missing;
  if (fs::exists(directory, missing) && !fs::is_directory(directory, missing)) {
    throw InputError("{} is a file\ngive -o a folder", quote(directory.string()));
  }
  const std::set<std::string> own = own_files(directory);
  for (const char* path : {"CMakeLists.txt", kManifestName}) refuse_foreign(directory, path, own);
}

void emit_project(const std::vector<Variant>& variants, const fs::path& directory, const EmitOptions& options) {
  const Program& program = variants.at(0).program;
  check_model_name(program.name);
  check_output_directory(directory);
  const Project project(variants, options);
  const FileTree sources = generate_sources(project);
  const std::string manifest = manifest_text(project, sources);

  const std::set<std::string> own = own_files(directory);
  std::vector<std::string> changed;
  for (const auto& [path, contents] : sources) {
    if (holds(directory / path, contents)) continue;
    refuse_foreign(directory, path, own);
    changed.push_back(path);
  }
  for (const std::string& product : built_products(program.name)) refuse_foreign(directory, product, own);

  // In this order, an interrupted run leaves neither a file that the manifest does not list nor an outdated binary.
  for (const std::string& path : own) {
    if (!changed.empty() && path != kManifestName && !sources.contains(path)) remove_stale(directory, path);
  }
  if (!holds(directory / kManifestName, manifest)) write_file(directory / kManifestName, manifest);
  for (const std::string& path : changed) write_file(directory / path, sources.at(path));
}

}  // namespace smelt
