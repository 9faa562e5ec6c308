#include "compiler/tools/bundle/proof.h"

#include <algorithm>

#include "compiler/support/error.h"
#include "compiler/support/paths.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// The toolkit's and cuDNN's. The driver's own libraries, libcuda and libnvidia-*, belong to the host.
bool is_cuda_library(const std::string& name) {
  constexpr std::string_view kPrefixes[] = {"libcublas",   "libcudart",   "libcudnn",     "libcufft", "libcurand",
                                            "libcusolver", "libcusparse", "libnvJitLink", "libnvrtc", "libnvvm"};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

/// The loader gives up on a name at the first file that has it, however broken. So a folder of empty files, first on
/// the search path, hides their namesakes without any privilege.
void write_decoys(const fs::path& decoys, const std::vector<fs::path>& folders) {
  std::vector<std::string> names;
  std::error_code unreadable;
  for (const fs::path& folder : folders) {
    for (const auto& entry : fs::directory_iterator(folder, unreadable)) names.push_back(entry.path().filename());
  }
  if (const fs::path ldconfig = find_on_path("ldconfig").value_or("/sbin/ldconfig"); fs::exists(ldconfig)) {
    for (const std::string& line : split(run_process({ldconfig, "-p"}).output, '\n')) {
      if (line.starts_with('\t')) names.push_back(line.substr(1, line.find(' ') - 1));
    }
  }
  for (const std::string& name : names) {
    if (is_cuda_library(name)) write_file(decoys / name, "");
  }
}

/// Reads the logs of LD_DEBUG=files.
std::vector<fs::path> loaded_libraries(const fs::path& logs) {
  constexpr std::string_view kMark = "calling init: ";
  std::vector<fs::path> libraries;
  for (const auto& log : fs::directory_iterator(logs)) {
    for (const std::string& line : split(read_file(log.path()), '\n')) {
      if (const size_t at = line.find(kMark); at != std::string::npos)
        libraries.push_back(line.substr(at + kMark.size()));
    }
  }
  return libraries;
}

}  // namespace

Proof prove_self_contained(const fs::path& bundle, const std::string& name,
                           const std::vector<fs::path>& other_folders) {
  const TemporaryDirectory decoys(plain_temporary_directory());  // The loader splits its path at `:` and `;`.
  const TemporaryDirectory logs;
  write_decoys(decoys.path(), other_folders);
  std::string search_path = decoys.path();
  // In a container, the driver is found through the inherited path.
  if (const std::string inherited = environment_variable("LD_LIBRARY_PATH"); !inherited.empty()) {
    search_path += ":" + inherited;
  }
  const ProcessResult result =
      run_process({bundle / "bin" / name, "--check"},
                  {{"LD_LIBRARY_PATH", search_path}, {"LD_DEBUG", "files"}, {"LD_DEBUG_OUTPUT", logs.path() / "log"}});
  if (result.output.ends_with("\nno device\n") || result.output.ends_with("\nwrong device\n")) {
    const std::string first_line = result.output.substr(0, result.output.find('\n'));
    return {false, first_line.starts_with(name + ": ") ? first_line.substr(name.size() + 2) : first_line};
  }
  if (result.status != 0) {
    throw EnvironmentError("{} does not run on the bundle's own libraries; it ends with status {} and says:\n{}", name,
                           result.status, result.output);
  }

  const std::vector<fs::path> loaded = loaded_libraries(logs.path());
  if (loaded.empty()) return {false, "the dynamic loader does not report what it loads"};
  for (const fs::path& library : loaded) {
    if (!is_cuda_library(library.filename())) continue;
    if (fs::canonical(library).string().starts_with(fs::canonical(bundle).string() + "/")) continue;
    throw EnvironmentError("{} loaded {}, which is outside the bundle\nunset LD_PRELOAD, or tune the model again", name,
                           quote(library.string()));
  }
  return {true, ""};
}

}  // namespace smelt
