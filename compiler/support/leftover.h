#pragma once

#include <csignal>
#include <cstdint>

#include "compiler/support/files.h"

namespace smelt {

/// A file or folder that is removed with this object, or when SIGHUP, SIGINT, SIGPIPE or SIGTERM ends the program.
class Leftover {
 public:
  enum Extent : uint8_t { Whole, IfEmpty };

  explicit Leftover(const fs::path& path, Extent extent = Whole);
  Leftover(const Leftover&) = delete;
  Leftover& operator=(const Leftover&) = delete;
  ~Leftover();

  const fs::path& path() const { return path_; }
  /// It stays after all.
  void keep();

 private:
  fs::path path_;
  Extent extent_;
  bool kept_ = false;
};

/// The same for a path that its owner removes itself.
void remove_on_signal(const fs::path& path, Leftover::Extent extent = Leftover::Whole);
void keep_on_signal(const fs::path& path);

/// Makes those signals stop the running child programs and remove the leftovers, before they end this process.
void clean_up_on_signals();

/// The process group of the child program that is running, or 0.
void set_child_group(int group);

/// Holds those signals back on this thread.
class SignalsHeld {
 public:
  SignalsHeld();
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld();

 private:
  sigset_t previous_;
};

}  // namespace smelt
