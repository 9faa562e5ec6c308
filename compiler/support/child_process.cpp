#include "compiler/support/child_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <mutex>

#include "compiler/support/error.h"

namespace smelt {
namespace {

struct Header {
  static constexpr int64_t kMessage = -1;

  int64_t kind = kMessage;  ///< Otherwise the ExitStatus with which the body ended.
  uint64_t size = 0;
};

void write_frame(int pipe, int64_t kind, const std::string& text) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const Header header{kind, text.size()};
  const std::string frame = std::string(reinterpret_cast<const char*>(&header), sizeof header) + text;
  for (size_t sent = 0; sent < frame.size();) {
    const ssize_t size = write(pipe, frame.data() + sent, frame.size() - sent);
    if (size < 0 && errno != EINTR) _exit(1);
    sent += std::max<ssize_t>(size, 0);
  }
}

[[noreturn]] void run_child(int pipe, const std::function<void(const ChildProcess::Send&)>& body) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_dump{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  try {
    body([pipe](const std::string& message) { write_frame(pipe, Header::kMessage, message); });
    write_frame(pipe, kDone, "");
  } catch (const Error& error) {
    write_frame(pipe, error.status(), error.what());
  } catch (const std::exception& error) {
    write_frame(pipe, kInternalFault, error.what());
  }
  _exit(0);
}

}  // namespace

ChildProcess::ChildProcess(const std::function<void(const Send&)>& body) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw EnvironmentError("cannot create a pipe: {}", std::strerror(errno));
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ == 0) run_child(ends[1], body);
  const int error = errno;
  close(ends[1]);
  pipe_ = ends[0];
  if (pid_ > 0) return;
  close(pipe_);
  throw EnvironmentError("cannot start a child process: {}", std::strerror(error));
}

ChildProcess::~ChildProcess() {
  if (pid_ > 0) kill(pid_, SIGKILL);
  reap();
  close(pipe_);
}

void ChildProcess::reap() {
  if (pid_ <= 0) return;
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  pid_ = 0;
  if (returned_ || !failure_.empty()) return;
  failure_ = WIFSIGNALED(status) ? fmt::format("crashed ({})", strsignal(WTERMSIG(status)))
                                 : fmt::format("ended the process with status {}", WEXITSTATUS(status));
}

bool ChildProcess::read_exactly(void* into, size_t size, std::optional<std::chrono::milliseconds> patience) {
  for (size_t done = 0; done < size;) {
    pollfd readable{pipe_, POLLIN, 0};
    const int ready = poll(&readable, 1, patience ? static_cast<int>(patience->count()) : -1);
    if (ready == 0) {
      failure_ = fmt::format("hung for {:g} s", static_cast<double>(patience->count()) / 1000);
      kill(pid_, SIGKILL);
      return false;
    }
    const ssize_t count = ready > 0 ? read(pipe_, static_cast<char*>(into) + done, size - done) : -1;
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

std::optional<std::string> ChildProcess::receive(std::optional<std::chrono::milliseconds> patience) {
  Header header;
  if (pid_ > 0 && read_exactly(&header, sizeof header, patience)) {
    std::string text(header.size, '\0');
    if (read_exactly(text.data(), text.size(), patience)) {
      if (header.kind == Header::kMessage) return text;
      if (header.kind == kInputRefused) throw InputError("{}", text);
      if (header.kind == kBadEnvironment) throw EnvironmentError("{}", text);
      if (header.kind != kDone) throw InternalError("{}", text);
      returned_ = true;
    }
  }
  reap();
  return std::nullopt;
}

std::string ask_child(const std::function<std::string()>& query, const char* subject) {
  ChildProcess child([&](const ChildProcess::Send& send) { send(query()); });
  const std::optional<std::string> answer = child.receive(std::chrono::minutes(2));
  if (!answer) throw EnvironmentError("{} {} when asked what it is", subject, child.failure());
  return *answer;
}

}  // namespace smelt
