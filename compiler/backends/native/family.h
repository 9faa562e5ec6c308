#pragma once

#include <functional>

#include "compiler/backends/native/native.h"

namespace smelt::native {

using Knobs = std::map<std::string, int64_t>;

/// One kernel template, and the C++ that fills it in. To add one, define it in a file of its own, declare it here and
/// list it in native.cpp.
struct Family {
  const char* name;
  /// Whether it has the plain kernel for a task, which is the one without knobs.
  bool (*is_plain_for)(const Task&);
  /// The other settings that are worth timing, best guess first. None for a task that it cannot run.
  std::vector<Knobs> (*offer)(const Task&, int sm);
  Kernel (*generate)(const Task&, const Knobs&);
};

extern const Family kGemm;
extern const Family kTma;
extern const Family kPatch;
extern const Family kBrick;
extern const Family kExcite;
extern const Family kFold;
extern const Family kRows;
extern const Family kFlash;
extern const Family kAttention;
extern const Family kRecurrent;
extern const Family kScan;
extern const Family kTopK;
extern const Family kScatter;

inline int64_t knob(const Knobs& knobs, const std::string& name, int64_t otherwise) {
  const auto found = knobs.find(name);
  return found != knobs.end() ? found->second : otherwise;
}

template <typename... Operations>
bool anchored_by(const Task& task) {
  return (task.anchor().is<Operations>() || ...);
}

/// Sorts settings by an estimate of their time and keeps the first `count`. The first that is kept has no cluster.
void keep_cheapest(std::vector<Knobs>& settings, size_t count, const std::function<double(const Knobs&)>& cost);

inline bool never_plain(const Task& /*task*/) { return false; }
inline std::vector<Knobs> nothing_more(const Task& /*task*/, int /*sm*/) { return {}; }

}  // namespace smelt::native
