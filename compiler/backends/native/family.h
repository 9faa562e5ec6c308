#pragma once

#include "compiler/backends/native/native.h"

namespace smelt::native {

using Knobs = std::map<std::string, int64_t>;

/// A setting of a family's knobs, with what others need to know of it.
struct Setting {
  Knobs knobs;
  /// Such a one is never the untuned guess, since a cluster may find no room on a part of a GPU.
  bool uses_clusters = false;
  double cycles = 0;  ///< An estimate, for `keep_cheapest`.
};

/// A kernel body of kernels/families, and the C++ that writes its Op. To add one, define it in a folder of its own,
/// declare it here and list it in native.cpp.
struct Family {
  const char* name;
  /// Whether it has the plain kernel for a task, which is the one without knobs.
  bool (*is_plain_for)(const Task&);
  /// The other settings that are worth timing, best guess first. None for a task that it cannot run.
  std::vector<Setting> (*offer)(const Task&, const GpuModel&);
  Kernel (*generate)(const Task&, const Knobs&, const GpuModel&);
  double (*head_start_us)(const Knobs&) = nullptr;  ///< See the function of that name in native.h.
};

extern const Family kGemv;
extern const Family kGemm;
extern const Family kTma;
extern const Family kPatch;
extern const Family kBrick;
extern const Family kExcite;
extern const Family kTranspose;
extern const Family kFold;
extern const Family kRows;
extern const Family kDecode;
extern const Family kFlash;
extern const Family kAttention;
extern const Family kRecurrent;
extern const Family kScan;
extern const Family kTopK;
extern const Family kScatter;
extern const Family kSuppress;
extern const Family kRegions;
extern const Family kPlugin;

inline int64_t knob(const Knobs& knobs, const std::string& name, int64_t otherwise) {
  const auto found = knobs.find(name);
  return found != knobs.end() ? found->second : otherwise;
}

template <typename... Operations>
bool anchored_by(const Task& task) {
  return (task.anchor().is<Operations>() || ...);
}

/// One step of both kernels' launches. They have the same workspace.
Kernel followed_by(Kernel first, const Kernel& second);

/// For knobs of which there is nothing more to say.
std::vector<Setting> settings_of(std::vector<Knobs> knobs);

/// A size within an estimate.
inline double real(int64_t value) { return static_cast<double>(value); }

/// Sorts settings by their estimates and keeps the first `count`. The first that is kept has no cluster.
void keep_cheapest(std::vector<Setting>& settings, size_t count);

inline bool never_plain(const Task& /*task*/) { return false; }
inline std::vector<Setting> nothing_more(const Task& /*task*/, const GpuModel& /*gpu*/) { return {}; }

}  // namespace smelt::native
