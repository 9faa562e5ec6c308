#include "compiler/emit/output_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "compiler/support/error.h"
#include "compiler/support/hash.h"
#include "compiler/support/paths.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// Lists the files of a change while it is being applied.
constexpr const char* kJournal = ".smelt-unfinished";
/// Readers start from these, so they go first and return last.
const std::vector<std::string> kEntryFiles{"CMakeLists.txt", "manifest.json"};
/// A folder with more, as after `-o .` in a large checkout, is changed in place.
constexpr int kMostTwinEntries = 20'000;

bool is_there(const fs::path& path) {
  std::error_code missing;
  return fs::exists(fs::symlink_status(path, missing));
}

/// Links are not followed.
bool is_same_file(const fs::path& a, const fs::path& b) {
  struct stat first = {};
  struct stat second = {};
  return lstat(a.c_str(), &first) == 0 && lstat(b.c_str(), &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

void link_or_copy(const fs::path& from, const fs::path& to) {
  fs::create_directories(to.parent_path());
  std::error_code no_link;
  fs::create_hard_link(from, to, no_link);
  if (!no_link) return;
  if (fs::is_symlink(from)) return fs::copy_symlink(from, to);
  fs::copy_file(from, to);
  fs::last_write_time(to, fs::last_write_time(from));
}

/// Whether a file would land outside the folder, where its twin could not keep the change to itself.
bool lies_behind_link(const fs::path& folder, const fs::path& file) {
  return file.has_parent_path() &&
         (fs::is_symlink(folder / file.parent_path()) || lies_behind_link(folder, file.parent_path()));
}

/// False for a folder that is too large. Throws where a file takes no hard link.
bool make_twin(const fs::path& folder, const fs::path& twin) {
  fs::create_directory(twin, folder);
  int entries = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (++entries > kMostTwinEntries) return false;
    const fs::path copy = twin / entry.path().lexically_relative(folder);
    if (entry.is_symlink() || !entry.is_directory()) {
      fs::create_hard_link(entry.path(), copy);
    } else {
      fs::create_directory(copy, entry.path());
    }
  }
  return true;
}

bool exchange(const fs::path& a, const fs::path& b) {
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

/// Beside the folder, unless that is another file system or is not the user's to write.
fs::path work_folder_for(const fs::path& folder) {
  const fs::path parent = folder.parent_path();
  struct stat inner = {};
  struct stat outer = {};
  const bool is_shut_in =
      stat(folder.c_str(), &inner) == 0 && (stat(parent.c_str(), &outer) != 0 || inner.st_dev != outer.st_dev ||
                                            parent == folder || access(parent.c_str(), W_OK) != 0);
  return (is_shut_in ? folder : parent) / (".smelt-work-" + fingerprint(folder.filename().string()).substr(0, 12));
}

}  // namespace

FileNames files_under(const fs::path& folder) {
  FileNames files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_directory()) files.insert(entry.path().lexically_relative(folder));
  }
  return files;
}

FileNames unfinished_files(const fs::path& folder) {
  if (!is_there(folder / kJournal)) return {};
  FileNames files{kJournal};
  for (const std::string& file : split(read_file(folder / kJournal), '\n')) {
    if (!file.empty() && stays_inside(file)) files.insert(file);
  }
  return files;
}

OutputFolder::OutputFolder(const fs::path& path) : name_(path) {
  if (path.empty()) throw InputError("-o is empty\ngive -o a folder");
  path_ = fs::weakly_canonical(follow_links(fs::absolute(path.has_filename() ? path : path.parent_path())));
  if (!path_.has_filename()) path_ = path_.parent_path();
  if (is_there(path_) && !fs::is_directory(path_))
    throw InputError("{} is a file\ngive -o a folder", quote(path.string()));
  try {
    fs::create_directories(path_.parent_path());
    const fs::path work = work_folder_for(path_);
    claim(work);
    rescue_from_twin(work / "twin");
    work_.emplace(work);
    // The twin goes first: see rescue_from_twin.
    for (const char* part : {"twin", "old", "new"}) fs::remove_all(work / part);
    fs::create_directory(staging());
  } catch (const fs::filesystem_error& error) {
    work_.reset();
    close(lock_);
    throw EnvironmentError("cannot write {}: {}", quote(name_.string()), error.code().message());
  }
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  for (const char* part : {"twin", "old", "new"}) fs::remove_all(work_->path() / part, ignored);
  work_.reset();
  close(lock_);
}

/// A POSIX lock, since forked children do not inherit it and it tells who has it. Without locks, it holds nothing.
void OutputFolder::claim(const fs::path& work) {
  const fs::path file = work / "lock";
  for (struct stat status = {}; lock_ < 0 || fstat(lock_, &status) != 0 || status.st_nlink == 0;) {
    if (lock_ >= 0) close(lock_);  // Its last holder has removed it.
    fs::create_directory(work);
    if (lstat(work.c_str(), &status) == 0 && (S_ISLNK(status.st_mode) || access(work.c_str(), W_OK) != 0)) {
      throw EnvironmentError("{} is another user's\nwait for their smelt to finish, or remove it",
                             quote(work.string()));
    }
    lock_ = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (lock_ < 0 && errno == ENOENT) continue;
    if (lock_ < 0) {
      const std::error_code cause(errno, std::generic_category());
      rmdir(work.c_str());
      throw fs::filesystem_error("open", cause);
    }
    struct flock whole = {.l_type = F_WRLCK};
    if (fcntl(lock_, F_SETLK, &whole) == 0 || (errno != EAGAIN && errno != EACCES)) continue;
    fcntl(lock_, F_GETLK, &whole);
    close(lock_);
    throw EnvironmentError("another smelt, process {}, is writing {}\nwait for it, or choose another folder with -o",
                           whole.l_pid, quote(name_.string()));
  }
}

void OutputFolder::keep(const std::string& file) const { link_or_copy(path_ / file, staging() / file); }

void OutputFolder::publish(const FileNames& old_files) const {
  try {
    if (!is_there(path_)) return fs::rename(staging(), path_);
    const FileLock lock(path_);  // Keeps out `smelt bundle`, and those who save tuning records here.
    const FileNames staged = files_under(staging());
    Change change;
    for (const std::string& file : staged) {
      if (!is_same_file(staging() / file, path_ / file)) change.added.insert(file);
    }
    for (const std::string& file : old_files) {
      if (!staged.contains(file) && is_there(path_ / file)) change.removed.insert(file);
    }
    std::set<fs::path> folders;
    for (const std::string& file : staged) folders.insert((path_ / file).parent_path());
    std::ranges::for_each(folders, remove_abandoned_partials);
    if (change.added.empty() && change.removed.empty()) return;
    for (const std::string& file : staged) {
      if (std::ranges::count(kEntryFiles, file) > 0) change.added.insert(file);
      if (change.added.contains(file) && is_there(path_ / file)) change.removed.insert(file);
    }
    // While the manifest is away, only the journal says which files are smelt's.
    FileNames listed = old_files;
    listed.insert(staged.begin(), staged.end());
    write_file(staging() / kJournal, join({listed.begin(), listed.end()}, "\n"));
    for (const std::string& file : change.removed) link_or_copy(path_ / file, work_->path() / "old" / file);

    const SignalsHeld held;
    if (!publish_by_exchange(change)) publish_in_place(change);
  } catch (const fs::filesystem_error& error) {
    throw EnvironmentError("cannot write {}: {}", quote(name_.string()), error.code().message());
  }
}

bool OutputFolder::publish_by_exchange(const Change& change) const {
  const auto is_outside = [&](const std::string& file) { return lies_behind_link(path_, file); };
  if (work_->path().parent_path() == path_ || std::ranges::any_of(change.added, is_outside) ||
      std::ranges::any_of(change.removed, is_outside)) {
    return false;
  }
  const fs::path twin = work_->path() / "twin";
  try {
    if (!make_twin(path_, twin)) return false;
    apply(change, staging(), twin);
  } catch (const fs::filesystem_error& error) {
    if (error.code() == std::errc::no_space_on_device || error.code().value() == EDQUOT) throw;
    return false;
  }
  const FileLock lock(twin);
  if (!exchange(path_, twin)) return false;
  try {
    apply(change, staging(), twin);
    exchange(path_, twin);
  } catch (const fs::filesystem_error& error) {
    trace(error.what());  // The twin has taken the original's place for good.
  }
  rescue_from_twin(twin);
  return true;
}

void OutputFolder::publish_in_place(const Change& change) const {
  try {
    apply(change, staging(), path_);
  } catch (const fs::filesystem_error&) {
    // Renaming the old files back takes no room, where linking them might.
    const fs::path old = work_->path() / "old";
    for (const std::string& file : change.added) {
      if (!is_same_file(old / file, path_ / file)) fs::remove(path_ / file);
    }
    std::vector<std::string> order(change.removed.begin(), change.removed.end());
    std::ranges::stable_partition(order, [](const auto& file) { return std::ranges::count(kEntryFiles, file) == 0; });
    for (const std::string& file : order) {
      std::error_code elsewhere;
      if (!is_there(path_ / file)) fs::rename(old / file, path_ / file, elsewhere);
      if (elsewhere) link_or_copy(old / file, path_ / file);
    }
    if (!change.removed.contains(kJournal)) fs::remove(path_ / kJournal);
    throw;
  }
}

void OutputFolder::apply(const Change& change, const fs::path& source, const fs::path& folder) {
  const auto each = [](const FileNames& files, bool entries, const auto& action) {
    for (const std::string& file : files) {
      if (file != kJournal && (std::ranges::count(kEntryFiles, file) > 0) == entries) action(file);
    }
  };
  fs::remove(folder / kJournal);
  link_or_copy(source / kJournal, folder / kJournal);
  for (const bool entries : {true, false}) {
    each(change.removed, entries, [&](const std::string& file) { fs::remove(folder / file); });
  }
  for (const bool entries : {false, true}) {
    each(change.added, entries, [&](const std::string& file) { link_or_copy(source / file, folder / file); });
  }
  for (const fs::path file : change.removed) {
    for (fs::path parent = file.parent_path(); !parent.empty(); parent = parent.parent_path())
      rmdir((folder / parent).c_str());  // Only if it is empty now.
  }
  fs::remove(folder / kJournal);
}

/// Every file of the twin has a second link, in the folder or in the work folder. One that has none was saved by
/// somebody between the twin's making and the last exchange, and this is its only copy.
void OutputFolder::rescue_from_twin(const fs::path& twin) const {
  if (!is_there(twin) || !is_there(path_)) return;
  for (const std::string& file : files_under(twin)) {
    std::error_code failed;
    if (fs::hard_link_count(twin / file, failed) != 1) continue;
    if (is_there(path_ / file) && fs::last_write_time(path_ / file, failed) >= fs::last_write_time(twin / file, failed))
      continue;
    fs::create_directories((path_ / file).parent_path(), failed);
    fs::rename(twin / file, path_ / file, failed);
  }
}

}  // namespace smelt
