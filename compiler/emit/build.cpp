#include "compiler/emit/build.h"

#include "compiler/support/error.h"
#include "compiler/support/parallel.h"
#include "compiler/support/paths.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

constexpr size_t kQuotedLogBytes = 6000;
constexpr const char* kBuildFolder = ".smelt-build";
/// In a build folder whose objects were built from published sources alone.
constexpr const char* kFinishedMark = "finished";

void run_cmake(std::vector<std::string> arguments, const char* action, const fs::path& name) {
  arguments.insert(arguments.begin(), "cmake");
  const TemporaryDirectory scratch(plain_temporary_directory());  // A compiler that is stopped leaves its files behind.
  const ProcessResult result = run_process(arguments, {{"TMPDIR", scratch.path()}});
  if (result.status == 0) return;
  const std::string& log = result.output;
  throw EnvironmentError("cannot {} {}; CMake says:\n{}", action, quote(name.string()),
                         log.size() <= kQuotedLogBytes ? log
                                                       : log.substr(0, kQuotedLogBytes / 2) + "\n[...]\n" +
                                                             log.substr(log.size() - kQuotedLogBytes / 2));
}

/// CMake refuses a build folder that was moved or copied.
bool is_configured(const fs::path& build) {
  return fs::exists(build / "CMakeCache.txt") &&
         read_file(build / "CMakeCache.txt")
                 .find("CMAKE_HOME_DIRECTORY:INTERNAL=" + (build / "source").string() + "\n") != std::string::npos;
}

/// Builds the tree in `build`/source.
void build_in(const fs::path& build, const fs::path& name) {
  if (!is_configured(build)) {
    std::vector<std::string> configure{"-S", build / "source", "-B", build};
    if (find_on_path("ninja")) configure.emplace_back("-GNinja");
    run_cmake(configure, "configure", name);
  }
  run_cmake({"--build", build, "--parallel", std::to_string(core_count())}, "build", name);
}

std::error_code link_parts(const std::vector<fs::path>& parts, const fs::path& tree, const fs::path& build) {
  std::error_code error;
  fs::remove_all(build / "source", error);
  if (!error) fs::create_directories(build / "source", error);
  for (const fs::path& part : parts) {
    if (!error) fs::create_symlink(tree / part, build / "source" / part, error);
  }
  return error;
}

}  // namespace

StagedBuild::StagedBuild(const OutputFolder& folder, const std::vector<std::string>& products) : folder_(folder) {
  if (!find_on_path("cmake")) {
    throw EnvironmentError(
        "building needs CMake 3.21 or later, and cmake is not on PATH\n"
        "install it, or pass --no-build and build the folder elsewhere");
  }
  const fs::path tree = folder.staging();
  for (const std::string& product : products) fs::create_directories((tree / product).parent_path());
  for (const fs::directory_entry& entry : fs::directory_iterator(tree)) parts_.push_back(entry.path().filename());
  if (is_plain_path(folder.path()) && prepare_build_folder()) {
    build_in(build_->path(), folder.name());
    return;
  }
  const TemporaryDirectory elsewhere(plain_temporary_directory());
  fs::copy(tree, elsewhere.path() / "source", fs::copy_options::recursive);
  for (const std::string& product : products) fs::remove(elsewhere.path() / "source" / product);
  build_in(elsewhere.path(), folder.name());
  for (const std::string& product : products) {
    fs::remove(tree / product);
    fs::copy_file(elsewhere.path() / "source" / product, tree / product);
  }
}

/// False on a file system without symbolic links.
bool StagedBuild::prepare_build_folder() {
  const fs::path build = folder_.path() / kBuildFolder;
  if (!fs::exists(folder_.path())) new_folder_.emplace(folder_.path(), Leftover::IfEmpty);
  build_.emplace(build);
  if (!fs::remove(build / kFinishedMark) || !is_configured(build)) fs::remove_all(build);
  if (link_parts(parts_, folder_.staging(), build)) build_.reset();
  return build_.has_value();
}

void StagedBuild::finish() {
  if (!build_ || link_parts(parts_, "../..", build_->path())) return;
  std::error_code failed;
  fs::create_directory(build_->path() / kFinishedMark, failed);
  build_->keep();
}

FileNames links_of_build_folder(const fs::path& folder) {
  FileNames links;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder / kBuildFolder / "source", missing)) {
    if (entry.is_symlink()) links.insert(entry.path().lexically_relative(folder));
  }
  return links;
}

}  // namespace smelt
