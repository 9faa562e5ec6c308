#include "compiler/import/plugin/host_program.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <mutex>

#include "compiler/support/error.h"
#include "compiler/support/host_compiler.h"
#include "compiler/support/templates/embedded.h"
#include "compiler/support/text.h"

namespace smelt::importer {

std::shared_ptr<const HostProgram> HostProgram::of(const std::string& main, const std::string& plugin) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, std::shared_ptr<const HostProgram>> built;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<const HostProgram>& program = built[{main, plugin}];
  if (!program) program = std::make_shared<const HostProgram>(main, plugin);
  return program;
}

HostProgram::HostProgram(const std::string& main, const std::string& plugin) {
  const fs::path& folder = folder_.path();
  for (const char* path : {"kernels/emulator.h", "kernels/device/common.cuh", "kernels/families/plugin.cuh"})
    write_file(folder / path, embedded_files().at(path));
  write_file(folder / "plugin.cu", plugin);
  write_file(folder / "main.cpp", main);
  const ProcessResult built = run_host_compiler(folder / "main.cpp", folder / "main", {"-w", "-fno-strict-aliasing"});
  if (built.status == 0) return;
  constexpr size_t kMostLines = 6;
  std::vector<std::string> lines = split(replace_all(built.output, folder.string() + "/", ""), '\n');
  std::erase_if(lines, [](const std::string& line) { return line.find("error") == std::string::npos; });
  lines.resize(std::min(lines.size(), kMostLines));
  throw InputError("the plugin does not compile\n{}", join(lines, "\n"));
}

HostProgram::Answers HostProgram::run(std::string_view part, std::vector<std::string> arguments) const {
  constexpr std::string_view kMark = "smelt:";
  constexpr int kBySignal = 128;
  arguments.insert(arguments.begin(), folder_.path() / "main");
  const ProcessResult result = run_process(arguments);
  if (result.status == kBySignal + SIGSEGV || result.status == kBySignal + SIGBUS)
    throw InputError("the plugin's {} reads or writes far out of bounds", part);
  if (result.status > kBySignal)
    throw InputError("the plugin's {} stops with a fault: {}", part, strsignal(result.status - kBySignal));
  if (result.status != 0) throw InputError("the plugin's {} ends with status {}", part, result.status);
  Answers answers;
  for (const std::string& line : split(result.output, '\n')) {
    if (!line.starts_with(kMark)) continue;
    const size_t space = std::min(line.find(' '), line.size() - 1);
    answers.emplace(line.substr(kMark.size(), space - kMark.size()), line.substr(space + 1));
  }
  return answers;
}

}  // namespace smelt::importer
