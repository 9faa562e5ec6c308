#include "compiler/support/paths.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <csignal>

namespace smelt {

fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code missing;
  for (int links = 0; fs::is_symlink(path, missing); ++links) {
    if (links == kMostLinks) throw fs::filesystem_error("link", path, std::error_code(ELOOP, std::generic_category()));
    if (fs::weakly_canonical(fs::absolute(path).parent_path()).native().starts_with("/proc/")) break;
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

bool stays_inside(const fs::path& path) {
  return path.is_relative() && std::ranges::none_of(path, [](const fs::path& part) { return part == ".."; });
}

bool is_plain_path(const fs::path& path) {
  return std::ranges::all_of(path.native(), [](char c) {
    const auto byte = static_cast<unsigned char>(c);
    return byte >= 0x80 || std::isalnum(byte) != 0 || std::string_view("/._-+@ ").find(c) != std::string_view::npos;
  });
}

fs::path plain_temporary_directory() {
  const fs::path folder = fs::canonical(fs::temp_directory_path());
  return is_plain_path(folder) ? folder : "/tmp";
}

bool is_standard_output(const fs::path& path) {
  struct stat file = {};
  struct stat output = {};
  return stat(path.c_str(), &file) == 0 && fstat(STDOUT_FILENO, &output) == 0 && file.st_dev == output.st_dev &&
         file.st_ino == output.st_ino;
}

void remove_abandoned_partials(const fs::path& folder) {
  constexpr std::string_view kStart = ".smelt-";
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kStart) || !name.ends_with(".partial")) continue;
    // The name has its writer's id. A writer in another container or on another host shows only by its lock.
    const auto writer = static_cast<pid_t>(std::strtol(name.c_str() + kStart.size(), nullptr, 10));
    if (writer <= 0 || kill(writer, 0) == 0 || errno != ESRCH) continue;
    const int file = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) continue;
    if (flock(file, LOCK_EX | LOCK_NB) == 0) unlink(entry.path().c_str());
    close(file);
  }
}

}  // namespace smelt
