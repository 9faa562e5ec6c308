#include "compiler/tools/audit/compilation.h"

#include <clang/Tooling/ArgumentsAdjusters.h>
#include <clang/Tooling/JSONCompilationDatabase.h>
#include <dlfcn.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/CommandLine.h>

#include <algorithm>
#include <set>

#include "compiler/support/error.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace smelt::audit {
namespace {

namespace tooling = clang::tooling;
using Arguments = std::vector<std::string>;

/// Clang finds the standard library's headers from where the compiler is.
std::string host_compiler(const std::string& name) { return find_on_path(name).value_or(name).string(); }

/// The folder of Clang's own headers, which lies beside its library.
fs::path resource_folder() {
  Dl_info library{};
  SMELT_CHECK(dladdr(reinterpret_cast<void*>(&tooling::getClangSyntaxOnlyAdjuster), &library) != 0);
  return fs::absolute(library.dli_fname).parent_path() / "clang" / std::to_string(LLVM_VERSION_MAJOR);
}

Arguments expand_response_files(const Arguments& arguments, const fs::path& folder) {
  llvm::SmallVector<const char*> expanded;
  for (const std::string& argument : arguments) expanded.push_back(argument.c_str());
  llvm::BumpPtrAllocator allocator;
  llvm::cl::ExpansionContext context(allocator, llvm::cl::TokenizeGNUCommandLine);
  if (llvm::Error error = context.setCurrentDir(folder.native()).expandResponseFiles(expanded)) {
    throw InputError("cannot read a response file: {}", llvm::toString(std::move(error)));
  }
  for (std::string_view argument : expanded) {
    if (argument.starts_with('@')) throw InputError("the response file {} is missing", quote(argument.substr(1)));
  }
  return {expanded.begin(), expanded.end()};
}

/// An option of nvcc that bears on parsing. Its value is a list with commas, and each item goes after `for_clang`.
struct NvccOption {
  std::string_view name;
  std::string_view long_name;
  std::string_view for_clang;
};

constexpr NvccOption kNvccOptions[] = {
    {"-I", "--include-path", "-I"},
    {"-isystem", "--system-include", "-isystem"},
    {"-include", "--pre-include", "-include"},
    {"-D", "--define-macro", "-D"},
    {"-U", "--undefine-macro", "-U"},
    {"-std", "--std", "-std="},
    {"-x", "--x", "-x"},
    {"-optf", "--options-file", "@"},
    {"-Xcompiler", "--compiler-options", ""},
};

/// The value, where `arguments[at]` is this option. Moves `at` on where the value is an argument of its own.
std::optional<std::string> take_value(const NvccOption& option, const Arguments& arguments, size_t& at) {
  const std::string& argument = arguments[at];
  for (std::string_view name : {option.name, option.long_name}) {
    if (!argument.starts_with(name)) continue;
    std::string rest = argument.substr(name.size());
    if (rest.empty() && at + 1 < arguments.size()) return arguments[++at];
    if (rest.starts_with('=')) return rest.substr(1);
    if (name.size() == 2) return rest;
  }
  return std::nullopt;
}

Arguments translate_nvcc(const Arguments& arguments, const fs::path& folder) {
  Arguments translated;
  for (size_t at = 1; at < arguments.size(); ++at) {
    for (const NvccOption& option : kNvccOptions) {
      const std::optional<std::string> value = take_value(option, arguments, at);
      if (!value) continue;
      // A backslash keeps a comma in its item, and the host compiler's options may also be parted by spaces.
      const std::string list = replace_all(replace_all(*value, ",", "\n"), "\\\n", ",");
      for (const std::string& item : split(option.for_clang.empty() ? replace_all(list, " ", "\n") : list, '\n')) {
        const std::string flag = std::string(option.for_clang) + item;
        if (flag.starts_with('@')) {
          std::ranges::copy(translate_nvcc(expand_response_files({"nvcc", flag}, folder), folder),
                            std::back_inserter(translated));
        } else if (flag.starts_with('-')) {
          translated.push_back(flag == "-xcu" ? "-xcuda" : flag);
        }
      }
      break;
    }
  }
  return translated;
}

}  // namespace

std::vector<Compilation> read_compilation_database(const fs::path& path) {
  const fs::path file = fs::is_directory(path) ? path / "compile_commands.json" : path;
  if (!fs::exists(file)) {
    throw InputError("{} does not exist\nCMake writes it with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
                     quote(file.string()));
  }
  std::string error;
  const auto database =
      tooling::JSONCompilationDatabase::loadFromFile(file.string(), error, tooling::JSONCommandLineSyntax::Gnu);
  if (!database) throw InputError("{} is not a compilation database: {}", quote(file.string()), error);
  std::vector<Compilation> compilations;
  for (tooling::CompileCommand& entry : database->getAllCompileCommands()) {
    Arguments& command = entry.CommandLine;
    if (command.empty() || (!is_source(entry.Filename) && fs::path(command[0]).stem() != "nvcc")) continue;
    const fs::path folder = fs::absolute(file).parent_path() / entry.Directory;
    compilations.push_back({folder, fs::weakly_canonical(folder / entry.Filename), std::move(command)});
  }
  return compilations;
}

Compilation compilation_with_flags(const fs::path& file, const Arguments& flags) {
  const fs::path extension = file.extension();
  Arguments command{extension == ".cu" ? "nvcc" : host_compiler(extension == ".c" ? "cc" : "c++")};
  for (const std::string& flag : flags) {
    if (extension != ".c" || !flag.starts_with("-std=") || flag.find("++") == flag.npos) command.push_back(flag);
  }
  command.push_back(file.string());
  return {fs::current_path(), fs::weakly_canonical(fs::absolute(file)), command};
}

bool is_source(const fs::path& file) {
  static const std::set<fs::path> kExtensions{".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu"};
  return kExtensions.contains(file.extension());
}

std::vector<fs::path> sources_in(const fs::path& folder) {
  std::vector<fs::path> sources;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || name == "CMakeFiles") {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() && is_source(entry->path())) {
      sources.push_back(entry->path());
    }
  }
  std::ranges::sort(sources);
  return sources;
}

Arguments parse_command(const Compilation& compilation, const Toolkit& toolkit) {
  Arguments command = expand_response_files(compilation.command, compilation.folder);
  if (fs::path(command[0]).stem() == "nvcc") {
    command = translate_nvcc(command, compilation.folder);
    command.insert(command.begin(), host_compiler(compilation.file.extension() == ".c" ? "cc" : "c++"));
    command.push_back(compilation.file.string());
  }
  for (const auto& adjust : {tooling::getClangStripOutputAdjuster(), tooling::getClangStripDependencyFileAdjuster(),
                             tooling::getClangSyntaxOnlyAdjuster()}) {
    command = adjust(command, compilation.file.string());
  }

  // Without spell checking, a routine that cuDNN has removed keeps its name.
  Arguments added{"-w",
                  "-ferror-limit=0",
                  "-fno-spell-checking",
                  "-fno-caret-diagnostics",
                  "--no-default-config",
                  "-resource-dir=" + resource_folder().string(),
                  "-DCUDNN_WARN_DEPRECATED",
                  "--cuda-host-only",
                  "-nocudalib"};
  if (!toolkit.cuda.include.empty()) added.push_back("--cuda-path=" + toolkit.cuda.include.parent_path().string());
  for (const fs::path& folder : {toolkit.cudnn.include, toolkit.cuda.include, toolkit.cuda.include / "cccl"}) {
    // Moving /usr/include forward would break the standard library's #include_next.
    if (folder.is_absolute() && !folder.string().starts_with("/usr/include"))
      added.push_back("-isystem" + folder.string());
  }
  command.insert(std::ranges::find(command, "--"), added.begin(), added.end());
  return command;
}

}  // namespace smelt::audit
