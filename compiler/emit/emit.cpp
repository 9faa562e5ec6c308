#include "compiler/emit/emit.h"

#include <fstream>

#include "compiler/emit/build.h"
#include "compiler/emit/manifest.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// The files of a folder that smelt wrote or built. Nothing where the folder is smelt's, but has lost its manifest.
std::optional<FileNames> own_files(const fs::path& directory) {
  if (FileNames files = unfinished_files(directory); !files.empty()) return files;
  const std::optional<Manifest> manifest = read_manifest(directory);
  if (!manifest) return has_generated_project(directory) ? std::nullopt : std::optional(FileNames());
  FileNames files(manifest->files.begin(), manifest->files.end());
  for (const std::string& product : built_products(manifest->name)) files.insert(product);
  files.insert(kManifestName);
  return files;
}

/// It reads in blocks, since a weights file may be as large as the memory that is left.
bool holds(const fs::path& path, std::string_view contents) {
  std::error_code missing;
  if (fs::is_symlink(path, missing) || fs::file_size(path, missing) != contents.size()) return false;
  std::ifstream file(path, std::ios::binary);
  for (char block[65536]; file.read(block, sizeof block).gcount() > 0; contents.remove_prefix(file.gcount())) {
    if (!contents.starts_with(std::string_view(block, file.gcount()))) return false;
  }
  return contents.empty();
}

void refuse_foreign(const fs::path& directory, const std::string& path, const FileNames& own) {
  std::error_code missing;
  if (own.contains(path) || !fs::exists(fs::symlink_status(directory / path, missing))) return;
  throw InputError("{} is in the way, and smelt did not write it\nchoose another folder with -o, or move that file",
                   quote((directory / path).string()));
}

void stage_and_publish(const Project& project, const OutputFolder& folder, bool builds) {
  FileTree files = generate_sources(project);
  if (const std::string& data = project.options.notes.recipe.data; !data.empty()) files[kRecipeDataName] = data;
  std::string manifest = manifest_text(project, files);
  files[kManifestName] = std::move(manifest);
  const std::vector<std::string> products = built_products(project.program.name);
  FileNames wanted(products.begin(), products.end());
  for (const auto& [path, contents] : files) wanted.insert(path);
  FileNames own = own_files(folder.name()).value_or(wanted);

  bool is_same_program = true;
  for (const std::string& product : products) refuse_foreign(folder.name(), product, own);
  for (const auto& [path, contents] : files) {
    if (holds(folder.path() / path, contents)) {
      folder.keep(path);
      continue;
    }
    refuse_foreign(folder.name(), path, own);
    write_file(folder.staging() / path, contents);
    is_same_program = is_same_program && path == kManifestName;
  }
  files.clear();
  // After an interrupted change, the products may be of other sources.
  is_same_program = is_same_program && fs::exists(folder.path() / kManifestName);
  for (const std::string& product : products) {
    if (is_same_program && fs::exists(folder.path() / product)) folder.keep(product);
  }

  std::optional<StagedBuild> build;
  if (builds) build.emplace(folder, products);
  if (!builds && !is_same_program) own.merge(links_of_build_folder(folder.path()));
  folder.publish(own);
  if (build) build->finish();
}

}  // namespace

void check_output_directory(const fs::path& directory) {
  const std::optional<FileNames> own = own_files(directory);
  if (!own) return;
  for (const char* path : {"CMakeLists.txt", kManifestName}) refuse_foreign(directory, path, *own);
}

void emit_project(const std::vector<Variant>& variants, const OutputFolder& folder, const EmitOptions& options,
                  bool builds) {
  check_model_name(variants.at(0).program.name);
  check_output_directory(folder.name());
  try {
    stage_and_publish(Project(variants, options), folder, builds);
  } catch (const fs::filesystem_error& error) {
    throw EnvironmentError("cannot write {}: {}", quote(folder.name().string()), error.code().message());
  } catch (const EnvironmentError& error) {
    throw EnvironmentError("{}",
                           replace_all(error.what(), (folder.staging() / "").string(), (folder.name() / "").string()));
  }
}

}  // namespace smelt
