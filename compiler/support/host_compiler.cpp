#include "compiler/support/host_compiler.h"

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {

ProcessResult run_host_compiler(const fs::path& source, const fs::path& product,
                                const std::vector<std::string>& flags) {
  const std::string given = environment_variable("CXX");
  // As in CMake, it may have arguments, or be a launcher and a compiler.
  std::vector<std::string> command = fs::exists(given) ? std::vector{given} : split(given, ' ');
  std::erase(command, "");
  if (command.empty()) command = {"c++"};
  command.insert(command.end(), {"-std=c++17", "-O1", "-I", source.parent_path(), source, "-o", product});
  command.insert(command.end(), flags.begin(), flags.end());
  return run_process(command);
}

void build_shared_library(const fs::path& source, const fs::path& library, const std::vector<std::string>& flags,
                          std::string_view what) {
  std::vector<std::string> all{"-shared", "-fPIC"};
  all.insert(all.end(), flags.begin(), flags.end());
  const ProcessResult built = run_host_compiler(source, library, all);
  if (built.status == 0) return;
  throw EnvironmentError("the host compiler could not build {}; it must be g++ 12 or clang 15 or later\n{}", what,
                         built.output);
}

}  // namespace smelt
