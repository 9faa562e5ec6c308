#pragma once

#include "compiler/ir/program/gpu_model.h"
#include "compiler/support/files.h"
#include "compiler/tune/tuner.h"

namespace smelt {

/// Fills the kernel cache with the jobs' native candidates. It takes a process for each core, since NVRTC keeps only
/// a few threads of one process busy. Whatever fails here is left for the tuner to find.
void precompile(const std::vector<TuningJob>& jobs, const GpuModel& gpu, const fs::path& cudnn_directory);

}  // namespace smelt
