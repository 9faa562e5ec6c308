#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace smelt {

enum class BackendId : uint8_t { Native, Cudnn };

/// "native" or "cudnn".
const char* name_of(BackendId backend);

/// One way to run a Task. It is plain data, from which its backend can build it again.
struct Candidate {
  BackendId backend = BackendId::Native;
  std::string engine;
  std::map<std::string, int64_t> knobs;

  bool operator==(const Candidate&) const = default;

  /// "native fold lanes=8".
  std::string describe() const;
};

/// What the tuner found out about a candidate.
struct Measurement {
  Candidate candidate;
  std::string rejection;  ///< Why it must not be used. Empty for a verified candidate.
  double time_us = 0;     ///< 0 where nothing was measured.
  int64_t workspace_bytes = 0;
  std::vector<std::string> libraries;  ///< The NVIDIA library files that it loads, the driver aside. Sorted.
  bool deterministic = true;
  std::vector<int> overwritable;  ///< The inputs that its first output may be written over.
};

}  // namespace smelt
