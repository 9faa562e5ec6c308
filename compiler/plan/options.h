#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/program/options.h"

namespace smelt {

/// The flags that decide what Program a graph becomes.
struct CompileOptions {
  std::string name = "model";
  std::optional<int> sm;           ///< Default: the GPU present, or else the one in the records.
  std::optional<int> fallback_sm;  ///< The target where nothing else names one.
  bool stand_in = false;           ///< Whether a newer GPU tunes and runs the kernels of `sm`.
  Precision precision = Precision::TF32;
  std::vector<std::string> keep_fp32;  ///< The patterns of a NodeFilter.
  CudnnSet cudnn = CudnnSet::Auto;
  std::string cudnn_root;
  std::string tuning;  ///< The records file. Empty: a file in the cache directory.
  std::string gpu;     ///< Whose records to use, where several fit.
  bool locked = false;
  std::optional<int64_t> max_memory;
  bool deterministic = false;
};

}  // namespace smelt
