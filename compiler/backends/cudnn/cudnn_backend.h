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

/// Whether a recorded candidate's form still exists for the task.
bool can_build(const Task& task, const Candidate& candidate);
/// The same for candidates that load the same libraries: engines are numbered per kind of graph, and what one loads
/// depends on neither its knobs nor its shapes.
std::string engine_identity(const Task& task, const Candidate& candidate);
/// How the generated code calls a candidate's serialised plan.
PlanCode plan_code(const Task& task, const Candidate& candidate, std::string plan);

/// Loads cuDNN to ask it, which needs no GPU.
int64_t query_version(const CudnnInstall& install);

std::unique_ptr<Backend> make_backend(Device& device, const CudnnInstall& install);

/// Restores a plan just as a generated executable will, in a process that has not loaded cuDNN yet.
Runnable restore(Device& device, const CudnnInstall& install, const Task& task, const Candidate& candidate,
                 const std::string& plan);

}  // namespace smelt::cudnn
