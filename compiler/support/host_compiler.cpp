#include "compiler/support/host_compiler.h"

#include "compiler/support/error.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace smelt {

void build_shared_library(const fs::path& source, const fs::path& library, const std::vector<std::string>& flags,
                          std::string_view what) {
  const std::string given = environment_variable("CXX");
  // As in CMake, it may have arguments, or be a launcher and a compiler.
  std::vector<std::string> command = fs::exists(given) ? std::vector{given} : split(given, ' ');
  std::erase(command, "");
  if (command.empty()) command = {"c++"};
  command.insert(command.end(),
                 {"-std=c++17", "-O1", "-shared", "-fPIC", "-I", source.parent_path(), source, "-o", library});
  command.insert(command.end(), flags.begin(), flags.end());
  const ProcessResult built = run_process(command);
  if (built.status == 0) return;
  throw EnvironmentError("the host compiler could not build {}; it must be g++ 12 or clang 15 or later\n{}", what,
                         built.output);
}

}  // namespace smelt
