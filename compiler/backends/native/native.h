#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/program/program.h"

/// smelt's own CUDA kernels, generated for one task at a time. Nothing here needs a GPU.
namespace smelt::native {

struct Kernel {
  Task task;  ///< With its weights in the layout that this kernel reads.
  Launches launches;
  int64_t workspace_bytes = 0;
};

/// The simplest kernel, which is right for every task but a chain. The tuner checks all others against it.
Candidate plain_candidate();

/// That of the plain kernel, which is the same on every GPU.
int64_t plain_workspace_bytes(const Task& task);

/// What is worth timing on a GPU; the plain candidate is among them, if there is one.
std::vector<Candidate> offer(const Task& task, const GpuModel& gpu);

/// The best of them for when nothing can be timed. Only a chain may have none.
std::optional<Candidate> guess(const Task& task, const GpuModel& gpu);

/// By how much a candidate may time slower than another for its task, and still be expected to win within a model.
double head_start_us(const Candidate& candidate);

/// Whether there is a kernel for a task of `add_chains`.
bool fuses(const Task& task, const GpuModel& gpu);

/// `candidate` must be one that `offer` gave.
Kernel generate(const Task& task, const Candidate& candidate, const GpuModel& gpu);

/// A hash of smelt's version and of the kernels' headers. Every `source_version` starts with it.
const std::string& edition();

/// Changes with any kernel's source, launch, tensor maps or layout of weights.
std::string version_of(const std::vector<std::pair<Candidate, Kernel>>& kernels);

/// The version of all the kernels that are offered for a task, by which records of other ones are known to be stale.
std::string source_version(const Task& task, const GpuModel& gpu);

}  // namespace smelt::native
