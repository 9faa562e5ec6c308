#pragma once

#include "compiler/support/files.h"

namespace smelt::audit {

/// Where CUDA or cuDNN is. A folder that was not found is empty.
struct Installation {
  fs::path include;
  fs::path lib;
};

struct Toolkit {
  Installation cuda;
  Installation cudnn;
};

/// The cuDNN that `smelt compile` finds with the same `--cudnn-root`, and the CUDA Toolkit of the environment or else
/// the one that smelt was built with. Throws EnvironmentError where there is no cuDNN.
Toolkit find_toolkit(const std::string& cudnn_root);

}  // namespace smelt::audit
