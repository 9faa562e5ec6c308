#include "compiler/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "compiler/support/error.h"
#include "compiler/support/leftover.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> inherited_environment_with(const std::map<std::string, std::string>& overrides) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!overrides.contains(std::string(*entry, std::strcspn(*entry, "=")))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : overrides) entries.push_back(name + "=" + value);
  return entries;
}

/// Gives an errno. A `group` of 0 is a new one.
int spawn(pid_t& child, const std::vector<std::string>& command, char* const* environment, pid_t group, int input,
          int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    const int file = stream == STDIN_FILENO ? input : output;
    if (file >= 0) posix_spawn_file_actions_adddup2(&actions, file, stream);
    if (file < 0) posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  posix_spawnattr_setpgroup(&attributes, group);
  const int error =
      posix_spawnp(&child, command.at(0).c_str(), &actions, &attributes, null_terminated(command).data(), environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

int wait_for(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

/// A process group that ends with this process, even after SIGKILL. Its leader is a shell that waits for a pipe from
/// here to close, and then signals the group.
class ChildGroup {
 public:
  ChildGroup() {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) throw EnvironmentError("cannot create a pipe: {}", std::strerror(errno));
    char* const no_variables[] = {nullptr};
    const int error = spawn(leader_, {"/bin/sh", "-c", "read line; kill 0"}, no_variables, 0, ends[0], -1);
    close(ends[0]);
    lifeline_ = ends[1];
    if (error != 0) {
      close(lifeline_);
      throw EnvironmentError("cannot run /bin/sh: {}", std::strerror(error));
    }
    set_child_group(leader_);
  }
  ChildGroup(const ChildGroup&) = delete;
  ChildGroup& operator=(const ChildGroup&) = delete;
  ~ChildGroup() {
    set_child_group(0);
    kill(leader_, SIGKILL);
    wait_for(leader_);
    close(lifeline_);
  }

  pid_t id() const { return leader_; }

 private:
  pid_t leader_ = 0;
  int lifeline_ = -1;
};

}  // namespace

ProcessResult run_process(const std::vector<std::string>& command,
                          const std::map<std::string, std::string>& environment) {
  const ChildGroup group;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw EnvironmentError("cannot create a pipe: {}", std::strerror(errno));
  const std::vector<std::string> variables = inherited_environment_with(environment);
  pid_t child = 0;
  const int error = spawn(child, command, null_terminated(variables).data(), group.id(), -1, ends[1]);
  close(ends[1]);

  ProcessResult result;
  char block[4096];
  for (ssize_t size = 0; (size = read(ends[0], block, sizeof block)) != 0;) {
    if (size > 0) result.output.append(block, size);
    if (size < 0 && errno != EINTR) break;
  }
  close(ends[0]);
  if (error != 0) throw EnvironmentError("cannot run {}: {}", quote(command[0]), std::strerror(error));
  const int status = wait_for(child);
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result;
}

std::optional<fs::path> find_on_path(const std::string& program) {
  for (const std::string& folder : split(environment_variable("PATH"), ':')) {
    fs::path path = fs::path(folder) / program;
    if (!folder.empty() && access(path.c_str(), X_OK) == 0 && !fs::is_directory(path)) return path;
  }
  return std::nullopt;
}

}  // namespace smelt
