#include <fmt/base.h>

#include <algorithm>
#include <memory>

#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tools/audit/report.h"
#include "compiler/tools/audit/scan.h"
#include "compiler/tools/common/command_line.h"

namespace smelt::audit {
namespace {

struct Options {
  std::vector<fs::path> sources;
  std::vector<std::string> compiler_flags;
  std::string database;
  std::string manifest;
  std::string cudnn_root;
  bool json = false;
};

std::vector<fs::path> list_sources(const std::vector<fs::path>& paths) {
  std::vector<fs::path> sources;
  for (const fs::path& path : paths) {
    if (!fs::exists(path)) throw InputError("{} does not exist", quote(path.string()));
    const std::vector<fs::path> found = fs::is_directory(path) ? sources_in(path) : std::vector{path};
    if (found.empty()) throw InputError("{} holds no C, C++ or CUDA source", quote(path.string()));
    sources.insert(sources.end(), found.begin(), found.end());
  }
  return sources;
}

/// The entries for the files and folders that were named, or else all.
std::vector<Compilation> compilations_from_database(const Options& options) {
  std::vector<Compilation> all = read_compilation_database(options.database);
  if (all.empty()) throw InputError("{} lists no C, C++ or CUDA source", quote(options.database));
  for (Compilation& compilation : all) {
    compilation.command.insert(compilation.command.end(), options.compiler_flags.begin(), options.compiler_flags.end());
  }
  if (options.sources.empty()) return all;
  std::vector<Compilation> chosen;
  for (const fs::path& source : options.sources) {
    const fs::path prefix = fs::weakly_canonical(fs::absolute(source));
    const size_t before = chosen.size();
    std::ranges::copy_if(all, std::back_inserter(chosen), [&](const Compilation& compilation) {
      return *compilation.file.lexically_relative(prefix).begin() != "..";
    });
    if (chosen.size() == before) {
      throw InputError("{} has no entry for {}\nleave out -p, and give its flags after --", quote(options.database),
                       quote(source.string()));
    }
  }
  return chosen;
}

std::vector<Compilation> choose_compilations(Options options, const std::optional<Manifest>& manifest) {
  if (!options.database.empty()) return compilations_from_database(options);
  if (manifest) {
    const fs::path project = fs::absolute(options.manifest).parent_path();
    if (options.sources.empty()) {
      for (const std::string& file : manifest->files) {
        if (is_source(file)) options.sources.push_back(project / file);
      }
    }
    options.compiler_flags.insert(options.compiler_flags.begin(),
                                  {"-std=c++17", "-I" + project.string(), "-I" + (project / "include").string()});
  }
  if (options.sources.empty()) throw InputError("no sources to audit\nname some, or a build folder with -p");
  std::vector<Compilation> compilations;
  for (const fs::path& source : list_sources(options.sources)) {
    compilations.push_back(compilation_with_flags(source, options.compiler_flags));
  }
  return compilations;
}

int run(Options options) {
  std::optional<Manifest> manifest;
  if (!options.manifest.empty()) {
    if (fs::is_directory(options.manifest)) options.manifest += "/manifest.json";
    manifest = read_manifest(options.manifest);
  }
  const std::vector<Compilation> compilations = choose_compilations(options, manifest);
  const Toolkit toolkit = find_toolkit(options.cudnn_root);
  const CudnnLibraries cudnn(toolkit.cudnn.lib, {toolkit.cuda.lib});

  const Facts facts = scan(compilations, toolkit);
  Report report = make_report(facts, cudnn);
  report.source_count = compilations.size();
  if (manifest && report.errors.empty()) report.manifest = check_manifest(*manifest, report, facts);
  fmt::print("{}", options.json ? to_json(report) : to_text(report));
  std::fflush(stdout);

  if (!report.errors.empty()) {
    constexpr size_t kErrorsShown = 10;
    std::vector<std::string> shown(report.errors.begin(), report.errors.end());
    shown.resize(std::min(shown.size(), kErrorsShown));
    throw InputError(
        "the sources do not parse, so the report may lack routines\n{}\n"
        "give the flags that they are built with, after -- or with -p",
        join(shown, "\n"));
  }
  return report.manifest && !report.manifest->passed() ? kResultsDiffer : kDone;
}

Action declare(Flags& flags, const std::shared_ptr<Options>& options) {
  flags.repeated(
      "sources", "PATH", [=](const std::string& path) { options->sources.emplace_back(path); },
      "C, C++ and CUDA files, or folders of them; compiler flags follow after --");
  flags.option("-p,--build", "DIR", options->database, "Take sources and flags from this compile_commands.json");
  flags.option("--manifest", "FILE", options->manifest,
               "Fail where this generated project uses an unlisted routine or allocates on the run path");
  flags.option("--cudnn-root", "DIR", options->cudnn_root, "The cuDNN to look routines up in (default: CUDNN_ROOT)");
  flags.flag("--json", options->json, "Print JSON");
  return [options] { return run(*options); };
}

}  // namespace
}  // namespace smelt::audit

int main(int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  const auto options = std::make_shared<smelt::audit::Options>();
  if (dashes != end) options->compiler_flags.assign(dashes + 1, end);
  return smelt::run_main(static_cast<int>(dashes - argv), argv,
                         {"smelt-audit", "Lists the cuDNN routines and library files that some sources need.",
                          [&](smelt::Flags& flags) { return smelt::audit::declare(flags, options); }});
}
