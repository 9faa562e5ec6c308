#include "compiler/tools/bundle/bundle.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/emit/manifest.h"
#include "compiler/emit/output_folder.h"
#include "compiler/support/error.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"
#include "compiler/support/version.h"
#include "compiler/tools/bundle/libraries.h"
#include "compiler/tools/bundle/proof.h"
#include "compiler/tools/bundle/triton.h"
#include "compiler/tools/bundle/weights_check.h"

namespace smelt {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kBundleFormatVersion = 1;
/// Where runtime/cudnn/library.cpp looks.
constexpr const char* kLibraryFolder = "lib/cudnn";
constexpr const char* kGraphLibrary = "libcudnn_graph.so.9";

struct BuiltModel {
  fs::path folder;
  Manifest manifest;
};

BuiltModel read_model(const fs::path& folder) {
  const std::optional<Manifest> manifest = read_manifest(folder);
  if (!manifest) {
    throw InputError(
        "{} is not a compiled model: it has no manifest.json of smelt's\ngive the folder that "
        "`smelt compile -o` wrote",
        quote(folder.string()));
  }
  for (const std::string& product : built_products(manifest->name)) {
    if (fs::exists(folder / product)) continue;
    throw InputError("{} is not built: it has no {}\ncompile it without --no-build, or build it with CMake",
                     quote(folder.string()), product);
  }
  return {folder, *manifest};
}

void check_compatible(const BuiltModel& a, const BuiltModel& b) {
  const std::string both = quote(a.folder.string()) + " and " + quote(b.folder.string());
  if (a.manifest.name == b.manifest.name) {
    throw InputError("{} are both named {}\ncompile one of them with another --name", both, a.manifest.name);
  }
  const int64_t first = a.manifest.cudnn_version;
  const int64_t second = b.manifest.cudnn_version;
  if (first != 0 && second != 0 && first != second) {
    throw InputError("{} need cuDNN {} and {}\ncompile both with one --cudnn-root, or bundle them apart", both,
                     cudnn_version_text(first), cudnn_version_text(second));
  }
}

std::string sha256_of(const fs::path& file) {
  const ProcessResult result = run_process({"sha256sum", "--zero", "--", file});
  if (result.status != 0) throw EnvironmentError("cannot hash {}: {}", quote(file.string()), result.output);
  return result.output.substr(0, result.output.find(' '));
}

/// People tune Triton's configuration by hand, and a new bundle would undo that.
void refuse_edited_config(const OutputFolder& output, const Json& entry) {
  const fs::path path = entry["path"].get<std::string>();
  if (path.filename() != kTritonConfigName || !fs::exists(output.path() / path)) return;
  if (entry.contains("sha256") && entry["sha256"] == sha256_of(output.path() / path)) return;
  throw InputError("{} was edited, and would be lost\nbundle into another folder, and move the new version folder over",
                   quote((output.name() / path).string()));
}

/// Gives the files of the earlier bundle, which are all that the output may hold.
FileNames replaceable_files(const OutputFolder& output) {
  const fs::path& folder = output.path();
  if (!fs::exists(folder)) return {};
  FileNames own = unfinished_files(folder);
  if (fs::is_regular_file(folder / kManifestName)) {
    const Json manifest = Json::parse(read_file(folder / kManifestName), nullptr, false);
    if (manifest.is_discarded() && read_file(folder / kManifestName).find("bundle_format") != std::string::npos) {
      throw InputError("{} is damaged\ndelete that bundle, or give -o another folder",
                       quote((output.name() / kManifestName).string()));
    }
    if (manifest.contains("bundle_format_version") && manifest.contains("files")) {
      own.insert(kManifestName);
      for (const Json& file : manifest["files"]) {
        if (!file.contains("path") || !file["path"].is_string()) continue;
        refuse_edited_config(output, file);
        own.insert(file["path"].get<std::string>());
      }
    }
  }
  FileNames present = files_under(folder);
  std::erase_if(present, [&](const std::string& file) { return output.is_work_file(file); });
  for (const std::string& file : present) {
    if (own.contains(file)) continue;
    throw InputError("{} holds {}, which is not part of a bundle\ngive -o a new or empty folder",
                     quote(output.name().string()), quote(file));
  }
  return present;
}

/// cuDNN takes from the host a part that it asks for and that the bundle lacks.
void refuse_missing_parts(const fs::path& graph_library, std::set<std::string> settled) {
  // These are bundled where a plan needs them, and the runtime's CUDNN_LIB_CONFIG sees to the first two elsewhere.
  settled.insert(
      {"libcudnn_engines_precompiled.so.9", "libcudnn_heuristic.so.9", "libcudnn_engines_runtime_compiled.so.9"});
  for (const std::string& part : requested_cudnn_parts(graph_library)) {
    if (settled.contains(part)) continue;
    throw EnvironmentError(
        "the cuDNN in {} asks for {}, which the model was compiled without, so a bundle would take the host's\n"
        "compile with a cuDNN that has this file, such as 9.21, with 9.19, or with --cudnn none",
        quote(graph_library.parent_path().string()), part);
  }
}

/// Puts models, and the libraries that all `models` load, into one folder.
class Bundler {
 public:
  Bundler(const BundleOptions& options, const std::vector<BuiltModel>& models, fs::path root, BundleReport& report)
      : options_(options), models_(models), root_(std::move(root)), folders_(options.library_folders), report_(report) {
    for (const BuiltModel& model : models_) {
      for (const std::string& folder : model.manifest.library_folders) add_folder(folder);
    }
    for (const std::string& folder : split(environment_variable("LD_LIBRARY_PATH"), ':')) add_folder(folder);
  }

  void add_libraries() {
    std::set<std::string> sonames;
    int64_t cudnn_version = 0;
    for (const BuiltModel& model : models_) {
      sonames.insert(model.manifest.libraries.begin(), model.manifest.libraries.end());
      cudnn_version = std::max(cudnn_version, model.manifest.cudnn_version);
    }
    for (const auto& [soname, source] : find_libraries(sonames, cudnn_version, folders_)) {
      copy(source, fs::path(kLibraryFolder) / soname);
      add_licences(soname, source);
      // cuDNN asks for its parts by their full version first, and would so find the host's where it has the same one.
      if (soname.starts_with("libcudnn_")) {
        const std::string full_name = soname.substr(0, soname.rfind('.') + 1) + cudnn_version_text(cudnn_version);
        fs::create_symlink(soname, root_ / kLibraryFolder / full_name);
      }
      if (soname == kGraphLibrary) refuse_missing_parts(source, sonames);
    }
  }

  Json add_model(const BuiltModel& model) {
    const Manifest& manifest = model.manifest;
    const std::string& name = manifest.name;
    std::vector<std::string> paths{"bin/" + name};
    if (!manifest.embeds_weights) paths.push_back(manifest.weights_path);
    const bool ships_library = options_.as_libraries || options_.for_triton;
    if (ships_library) paths.push_back("lib/lib" + name + ".so");
    if (options_.as_libraries) paths.insert(paths.end(), {"include/" + name + ".h", "python/" + name + ".py"});
    copy_unless_changed(model, paths);
    report_.weight_bytes += static_cast<int64_t>(fs::file_size(model.folder / manifest.weights_path));

    // The executable is built from the library's very code, so it proves the library too.
    const Proof proof = prove_self_contained(root_, name, folders_);
    report_.notes.push_back(proof.ran ? name + " ran with all other CUDA libraries hidden"
                                      : "the proof that " + name + " runs was skipped: " + proof.reason);
    if (ships_library) fs::remove_all(root_ / "bin");
    return {{"name", name},
            {"target", manifest.target},
            {"min_driver", manifest.min_driver},
            {"cudnn_version", manifest.cudnn_version},
            {"libraries", manifest.libraries},
            {"variant_count", manifest.variant_count},
            {"weights_layout", manifest.weights_layout},
            {"proven", proof.ran}};
  }

 private:
  void add_folder(const fs::path& folder) {
    if (!folder.empty() && std::ranges::count(folders_, folder) == 0) folders_.push_back(folder);
  }

  void copy(const fs::path& source, const fs::path& path) {
    fs::create_directories((root_ / path).parent_path());
    fs::copy_file(source, root_ / path);
  }

  void add_licences(const std::string& soname, const fs::path& source) {
    const std::set<fs::path> found = find_licences(source);
    if (found.empty()) {
      report_.notes.push_back(fmt::format("found no licence text beside {}; add NVIDIA's to licenses/ before you ship",
                                          quote(source.string())));
    }
    for (const fs::path& licence : found) {
      if (!licence_texts_.insert(read_file(licence)).second) continue;
      const std::string stem = "licenses/" + soname.substr(0, soname.find('.')) + "-";
      std::string path = stem + licence.filename().string();
      if (fs::exists(root_ / path))
        path = fmt::format("{}{}-{}", stem, licence_texts_.size(), licence.filename().string());
      copy(licence, path);
    }
  }

  void copy_unless_changed(const BuiltModel& model, const std::vector<std::string>& paths) {
    const FileLock lock(model.folder);  // No compile publishes meanwhile.
    if (read_model(model.folder).manifest != model.manifest) {
      throw EnvironmentError("{} was compiled again meanwhile\nbundle it again", quote(model.folder.string()));
    }
    for (const std::string& path : paths) {
      const bool is_binary = path.starts_with("bin/") || path.starts_with("lib/");
      if (model.manifest.embeds_weights ? is_binary : path == model.manifest.weights_path)
        check_weights(model.folder / path, model.manifest);
      copy(model.folder / path, path);
    }
  }

  const BundleOptions& options_;
  const std::vector<BuiltModel>& models_;
  fs::path root_;
  std::vector<fs::path> folders_;  ///< Where NVIDIA's files may be.
  std::set<std::string> licence_texts_;
  BundleReport& report_;
};

/// These two give the manifest's entries for the models.
Json fill_bundle(const BundleOptions& options, const std::vector<BuiltModel>& models, const fs::path& root,
                 BundleReport& report) {
  Bundler bundler(options, models, root, report);
  bundler.add_libraries();
  Json entries = Json::array();
  for (const BuiltModel& model : models) entries.push_back(bundler.add_model(model));
  return entries;
}

/// Triton takes every folder for a model, and may fetch one alone. So each model's version 1 is a bundle by itself.
Json fill_triton_repository(const BundleOptions& options, const std::vector<BuiltModel>& models, const fs::path& root,
                            BundleReport& report) {
  Json entries = Json::array();
  for (const BuiltModel& model : models) {
    const fs::path folder = root / model.manifest.name;
    const TritonConfig config = triton_config(model.manifest, options.forces_batching);
    write_file(folder / kTritonConfigName, config.text);
    Bundler bundler(options, models, folder / "1", report);
    if (model.manifest.cudnn_version != 0) bundler.add_libraries();
    entries.push_back(bundler.add_model(model));
    report.notes.push_back(config.note);
  }
  const TemporaryDirectory scratch;
  const fs::path backend = scratch.path() / kTritonBackendName;
  build_triton_backend(backend);
  for (const BuiltModel& model : models) fs::copy_file(backend, root / model.manifest.name / kTritonBackendName);
  return entries;
}

Json list_files(const fs::path& root, BundleReport& report) {
  Json files = Json::array();
  for (const std::string& path : files_under(root)) {
    if (fs::is_symlink(root / path)) {
      files.push_back({{"path", path}, {"link", fs::read_symlink(root / path).string()}});
      continue;
    }
    const auto bytes = static_cast<int64_t>(fs::file_size(root / path));
    files.push_back({{"path", path}, {"bytes", bytes}, {"sha256", sha256_of(root / path)}});
    report.bytes += bytes;
  }
  return files;
}

}  // namespace

BundleReport make_bundle(const BundleOptions& options) {
  try {
    std::vector<BuiltModel> models;
    for (const fs::path& folder : options.models) {
      BuiltModel model = read_model(folder);
      for (const BuiltModel& earlier : models) check_compatible(earlier, model);
      models.push_back(std::move(model));
    }
    const OutputFolder output(options.output);
    replaceable_files(output);
    BundleReport report;
    const auto fill = options.for_triton ? fill_triton_repository : fill_bundle;
    Json manifest = {{"bundle_format_version", kBundleFormatVersion}, {"smelt_version", version()}};
    manifest["models"] = fill(options, models, output.staging(), report);
    manifest["files"] = list_files(output.staging(), report);
    write_file(output.staging() / kManifestName, manifest.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
    output.publish(replaceable_files(output));
    return report;
  } catch (const fs::filesystem_error& error) {
    throw EnvironmentError("cannot make the bundle: {}", error.what());
  }
}

}  // namespace smelt
