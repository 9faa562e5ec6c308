#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/support/cure.h"

/// Checks the driver, the toolkit, the host compiler and cuDNN against each other. See docs/doctor.md.
namespace smelt::doctor {

/// What a compile is going to do, which decides what is checked.
struct Job {
  std::optional<int> sm;  ///< Default: the GPU present.
  std::string cudnn_root;
  bool builds = true;
  bool may_tune = true;  ///< It tunes if the target's GPU is here too.
  bool uses_cudnn = true;
  bool lists_all = false;  ///< Look at NVRTC and cuDNN even where nothing is tuned.
};

struct Finding {
  enum class Level : uint8_t { Ok, Absent, Warning, Problem };

  Level level = Level::Ok;
  std::string subject;
  std::string text;  ///< The first line is the fact, and any others say how to mend it.
  Cure cure;         ///< For a problem that a compile can go around.
};

std::vector<Finding> examine(const Job& job);

/// Reports the warnings, and throws an EnvironmentError that lists the problems.
void require_health(const Job& job);

}  // namespace smelt::doctor
