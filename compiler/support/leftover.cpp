#include "compiler/support/leftover.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstring>
#include <mutex>

namespace smelt {
namespace {

constexpr int kEndingSignals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};

// A signal handler may neither allocate nor lock, hence the fixed table and the bare system calls.
struct Slot {
  std::atomic<pid_t> owner;  ///< Set once the path is. A forked child leaves its parent's paths alone.
  Leftover::Extent extent;
  char path[PATH_MAX];
};
Slot slots[64];
std::mutex slots_mutex;
std::atomic<pid_t> child_group;

void remove_tree(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0 || errno != EISDIR) return;
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  alignas(dirent64) char entries[2048];
  for (ssize_t size = 0; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      if (std::strcmp(entry->d_name, ".") != 0 && std::strcmp(entry->d_name, "..") != 0)
        remove_tree(folder, entry->d_name);
      at += entry->d_reclen;
    }
  }
  close(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}

/// Waits a few seconds for the children, so that none writes into a folder while it is being removed.
void end_children(pid_t group) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  kill(-group, SIGTERM);
  constexpr timespec kPause{0, 10'000'000};
  for (int pauses = 0; pauses < 300;) {
    const pid_t ended = waitpid(-group, nullptr, WNOHANG);
    if (ended < 0) break;
    if (ended > 0) continue;
    nanosleep(&kPause, nullptr);
    ++pauses;
  }
  kill(-group, SIGKILL);
}

void clean_up_and_end(int signal_number) {
  if (const pid_t group = child_group; group != 0) end_children(group);
  for (const Slot& slot : slots) {
    if (slot.owner == getpid() && slot.extent == Leftover::Whole) remove_tree(AT_FDCWD, slot.path);
  }
  for (const Slot& slot : slots) {
    if (slot.owner == getpid()) rmdir(slot.path);
  }
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

sigset_t ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal_number : kEndingSignals) sigaddset(&signals, signal_number);
  return signals;
}

}  // namespace

void remove_on_signal(const fs::path& path, Leftover::Extent extent) {
  if (path.native().size() >= PATH_MAX) return;
  const std::scoped_lock lock(slots_mutex);
  Slot* slot = std::ranges::find_if(slots, [](const Slot& each) { return each.owner == 0; });
  if (slot == std::end(slots)) return;
  std::memcpy(slot->path, path.c_str(), path.native().size() + 1);
  slot->extent = extent;
  slot->owner = getpid();
}

void keep_on_signal(const fs::path& path) {
  const std::scoped_lock lock(slots_mutex);
  for (Slot& slot : slots) {
    if (slot.owner != 0 && path.native() == slot.path) slot.owner = 0;
  }
}

Leftover::Leftover(const fs::path& path, Extent extent) : path_(path), extent_(extent) {
  remove_on_signal(path, extent);
}

Leftover::~Leftover() {
  if (kept_) return;
  std::error_code ignored;
  if (extent_ == Whole) fs::remove_all(path_, ignored);
  if (extent_ == IfEmpty) rmdir(path_.c_str());
  keep_on_signal(path_);
}

void Leftover::keep() {
  kept_ = true;
  keep_on_signal(path_);
}

void clean_up_on_signals() {
  struct sigaction action = {};
  action.sa_handler = clean_up_and_end;
  action.sa_mask = ending_signals();
  for (const int signal_number : kEndingSignals) {
    struct sigaction inherited = {};
    sigaction(signal_number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(signal_number, &action, nullptr);  // As under nohup.
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A file that passes `ulimit -f` is then a write that fails.
}

void set_child_group(int group) { child_group = group; }

SignalsHeld::SignalsHeld() {
  const sigset_t signals = ending_signals();
  pthread_sigmask(SIG_BLOCK, &signals, &previous_);
}

SignalsHeld::~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

}  // namespace smelt
