#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace smelt {

/// A forked copy of this process that sends messages back. Whatever it does, this process goes on.
/// Fork only while no other thread runs.
class ChildProcess {
 public:
  /// Safe to call from several of the child's threads.
  using Send = std::function<void(const std::string& message)>;

  /// The child runs `body` and ends without running destructors. An Error that it throws is thrown again by `receive`.
  explicit ChildProcess(const std::function<void(const Send&)>& body);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// The next message. Nothing once the child has ended, or was killed for sending none within `patience`.
  std::optional<std::string> receive(std::optional<std::chrono::milliseconds> patience);

  /// After `receive` gave nothing: empty where `body` returned, else how it ended, such as "crashed (Aborted)".
  const std::string& failure() const { return failure_; }

 private:
  bool read_exactly(void* into, size_t size, std::optional<std::chrono::milliseconds> patience);
  void reap();

  int pid_ = 0;
  int pipe_ = -1;
  bool returned_ = false;
  std::string failure_;
};

/// Runs a query in a child, so that this process never loads the driver or cuDNN and can go on forking.
/// Throws an EnvironmentError about `subject` where the child gives no answer.
std::string ask_child(const std::function<std::string()>& query, const char* subject);

}  // namespace smelt
