#pragma once

#include <memory>

#include "compiler/backends/backend.h"
#include "compiler/backends/cudnn/op_graph.h"
#include "compiler/backends/gpu/device.h"

/// Candidates from cuDNN's graph API. One is an engine with its knobs, and the Form in which the task is put to it.
namespace smelt::cudnn {

/// Whether there is any form in which cuDNN could be asked about the task.
bool may_run(const Task& task);

Form form_of(const Candidate& candidate);
/// Whether the engine compiles its kernel with NVRTC, rather than taking it from cuDNN's precompiled library.
bool is_runtime_compiled(const Candidate& candidate);

/// Loads cuDNN to ask it, which needs no GPU.
int64_t query_version(const CudnnInstall& install);

std::unique_ptr<Backend> make_backend(Device& device, const CudnnInstall& install);

/// Restores a plan just as a generated executable will, in a process that has not loaded cuDNN yet.
Runnable restore(Device& device, const CudnnInstall& install, const Task& task, const Candidate& candidate,
                 const std::string& plan);

}  // namespace smelt::cudnn
