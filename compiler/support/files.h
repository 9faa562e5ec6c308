#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace smelt {

namespace fs = std::filesystem;

/// Throws InputError.
std::string read_file(const fs::path& path);

/// Replaces the file in one step, so that a reader sees the old contents or the new. Creates its folder.
/// It writes through a symbolic link, a pipe or a device. Throws EnvironmentError.
void write_file(const fs::path& path, std::string_view contents);

/// Where rebuildable files are kept between runs: $SMELT_CACHE_DIR, $XDG_CACHE_HOME/smelt or ~/.cache/smelt.
fs::path cache_directory();

/// The variable's value, or "" where it is unset.
std::string environment_variable(const char* name);

/// Holds an exclusive advisory lock on a file, which it creates if need be, or on a folder. It waits for the lock.
/// Where the file system has no locks, it holds nothing.
class FileLock {
 public:
  explicit FileLock(const fs::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

/// A new folder that is removed with this object.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(const fs::path& parent = fs::temp_directory_path());
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace smelt
