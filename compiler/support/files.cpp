#include "compiler/support/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <optional>
#include <set>

#include "compiler/support/error.h"
#include "compiler/support/leftover.h"
#include "compiler/support/paths.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// `file` is the result of a call that opens one.
void write_and_close(int file, std::string_view contents) {
  int error = file < 0 ? errno : 0;
  while (error == 0 && !contents.empty()) {
    const ssize_t size = write(file, contents.data(), contents.size());
    if (size < 0 && errno != EINTR) error = errno;
    contents.remove_prefix(std::max<ssize_t>(size, 0));
  }
  if (file >= 0 && close(file) != 0 && error == 0) error = errno;
  if (error != 0) throw std::system_error(error, std::generic_category());
}

/// Listing a large cache for each file would be slow.
void tidy_once(const fs::path& folder) {
  static std::mutex mutex;
  static std::set<fs::path> tidied;
  const std::scoped_lock lock(mutex);
  if (tidied.insert(folder).second) remove_abandoned_partials(folder);
}

void replace_file(const fs::path& path, std::string_view contents, std::optional<mode_t> mode) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  fs::create_directories(folder);
  tidy_once(folder);
  Leftover partial(folder / fmt::format(".smelt-{}.partial", gettid()));
  const int file = open(partial.path().c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (file >= 0) flock(file, LOCK_EX | LOCK_NB);
  if (file >= 0 && mode) fchmod(file, *mode);
  write_and_close(file, contents);
  fs::rename(partial.path(), path);
  partial.keep();
}

}  // namespace

std::string read_file(const fs::path& path) {
  std::ifstream stream(path, std::ios::binary);
  std::string contents;
  std::error_code unknown_size;
  if (const auto size = fs::file_size(path, unknown_size); !unknown_size) contents.reserve(size);
  char block[65536];
  while (stream.read(block, sizeof block) || stream.gcount() > 0) contents.append(block, stream.gcount());
  if (!stream.eof()) throw InputError("cannot read {}: {}", quote(path.string()), std::strerror(errno));
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  try {
    struct stat present = {};
    const bool exists = stat(path.c_str(), &present) == 0;
    const fs::path target = follow_links(path);
    if (is_standard_output(path)) {
      std::fflush(stdout);
      write_and_close(dup(STDOUT_FILENO), contents);
    } else if (exists && (!S_ISREG(present.st_mode) || fs::is_symlink(target))) {
      write_and_close(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC), contents);
    } else {
      replace_file(target, contents, exists ? std::optional(present.st_mode & 0777) : std::nullopt);
    }
  } catch (const std::system_error& error) {
    throw EnvironmentError("cannot write {}: {}", quote(path.string()), error.code().message());
  }
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path cache_directory() {
  if (const fs::path own = environment_variable("SMELT_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path cache = environment_variable("XDG_CACHE_HOME"); !cache.empty()) return cache / "smelt";
  if (const fs::path home = environment_variable("HOME"); !home.empty()) return home / ".cache" / "smelt";
  return fs::temp_directory_path() / fmt::format("smelt-cache-{}", getuid());
}

FileLock::FileLock(const fs::path& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | (fs::is_directory(path) ? 0 : O_CREAT), 0666)) {
  while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
}

FileLock::~FileLock() { close(descriptor_); }

TemporaryDirectory::TemporaryDirectory(const fs::path& parent) {
  std::string pattern = (parent / "smelt-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) {
    throw EnvironmentError("cannot create a folder in {}: {}", quote(parent.string()), std::strerror(errno));
  }
  path_ = pattern;
  remove_on_signal(path_);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  keep_on_signal(path_);
}

}  // namespace smelt
