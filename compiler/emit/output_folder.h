#pragma once

#include <optional>
#include <set>
#include <string>

#include "compiler/support/leftover.h"

namespace smelt {

/// Paths within a folder.
using FileNames = std::set<std::string>;

/// All that is under a folder and is no folder itself. Links are not followed.
FileNames files_under(const fs::path& folder);

/// The files that smelt has in a folder whose change was interrupted halfway; none for any other folder.
FileNames unfinished_files(const fs::path& folder);

/// A folder that changes whole or not at all, and that only one process at a time may set out to change.
///
/// The new files are gathered in a hidden work folder beside it. `publish` then
///   1. makes a twin of the folder from hard links, and applies the change to the twin;
///   2. exchanges the two with renameat2, which is the one moment at which the path changes its contents;
///   3. applies the change to the original, and exchanges them back.
/// The last step keeps the folder's identity, for the shells that stand in it.
///
/// A mount point cannot be exchanged, nor can a folder on NFS. There the change is applied in place. Old and new files
/// never stand side by side, the manifest and CMakeLists.txt are absent meanwhile, and a failure is rolled back.
class OutputFolder {
 public:
  /// Follows links. Removes what a killed process left. Throws an EnvironmentError where another has the folder.
  explicit OutputFolder(const fs::path& path);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// As the user wrote it, for messages.
  const fs::path& name() const { return name_; }
  const fs::path& path() const { return path_; }
  /// Where the new files go. It starts empty.
  fs::path staging() const { return work_->path() / "new"; }

  /// Whether a file of the folder belongs to the work folder, which lies inside it where it cannot lie beside it.
  bool is_work_file(const fs::path& file) const { return path_ / *file.begin() == work_->path(); }

  /// Makes a file of the folder one of the new files, as it is and with its time.
  void keep(const std::string& file) const;

  /// Replaces `old_files` by those in `staging`. Other files stay. Throws EnvironmentError, and then changes nothing.
  void publish(const FileNames& old_files) const;

 private:
  struct Change {
    FileNames removed;  ///< Also those that are replaced.
    FileNames added;
  };

  void claim(const fs::path& work);
  bool publish_by_exchange(const Change& change) const;
  void publish_in_place(const Change& change) const;
  void rescue_from_twin(const fs::path& twin) const;
  static void apply(const Change& change, const fs::path& source, const fs::path& folder);

  fs::path name_;
  fs::path path_;
  std::optional<Leftover> work_;
  int lock_ = -1;
};

}  // namespace smelt
