#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/backends/gpu/device.h"
#include "compiler/ir/program/candidate.h"

namespace smelt {

struct RecordKey {
  std::string gpu;
  std::string signature;  ///< Task::signature.
  BackendId backend = BackendId::Native;
  std::string version;  ///< cuDNN's, or native::source_version.

  auto operator<=>(const RecordKey&) const = default;
};

/// What one backend offered for one task on one GPU.
struct Record {
  /// Its sizes are 0 where they are not recorded. cuDNN's plans are promised only with as many multiprocessors.
  GpuModel gpu;
  std::string summary;
  std::vector<Measurement> candidates;  ///< The verified ones from the fastest on, then the rejected.
};

/// The tuning records file that users commit, and the plan cache beside it. docs/tuning.md gives the format.
class Records {
 public:
  static constexpr int kFormatVersion = 1;

  /// A file that is not there is empty. A damaged one throws an InputError, here or in `save`, and is left as it is.
  explicit Records(fs::path file);

  const fs::path& file() const { return file_; }
  /// With all that any of their records says of them.
  std::vector<GpuInfo> gpus() const;

  const Record* find(const RecordKey& key) const;
  /// The record of this GPU, task and backend, whichever version it has.
  const Record* find_any_version(const RecordKey& key) const;
  const std::map<RecordKey, Record>& all() const { return contents_.records; }
  /// It replaces those of older native kernels. Those of other cuDNN versions stay, as such a version may come back.
  void put(const RecordKey& key, Record record);

  /// Which libraries `--cudnn auto` last chose for a model, under a label of the caller's.
  std::optional<std::string> choice(const std::string& label) const;
  void put_choice(const std::string& label, const std::string& choice);

  /// Merges what was put into the file as it now stands, under a lock, and replaces the file in one step.
  void save();

  fs::path plan_directory() const;
  fs::path plan_path(const RecordKey& key, const Candidate& candidate) const;

 private:
  struct Contents {
    std::map<RecordKey, Record> records;
    std::map<std::string, std::string> choices;

    void put(const RecordKey& key, Record record);
  };

  Contents read() const;

  fs::path file_;
  Contents contents_;
  Contents unsaved_;
};

}  // namespace smelt
