#include "compiler/tune/precompile.h"

#include <sys/resource.h>

#include <algorithm>
#include <list>

#include "compiler/backends/gpu/nvrtc.h"
#include "compiler/backends/native/native.h"
#include "compiler/support/checked.h"
#include "compiler/support/child_process.h"
#include "compiler/support/error.h"
#include "compiler/support/parallel.h"
#include "compiler/tune/progress.h"
#include "compiler/tune/worker.h"

namespace smelt {
namespace {

/// Each process loads NVRTC, which takes as long as compiling a kernel or two, and holds some hundred megabytes.
constexpr int64_t kLeastShare = 4;
constexpr int64_t kMostProcesses = 32;
constexpr std::chrono::minutes kPatience{2};

using Offers = std::vector<std::pair<const Task*, Candidate>>;

/// Sends an empty message for each.
void compile_share(const Offers& offers, size_t first, size_t stride, const GpuModel& gpu,
                   const fs::path& cudnn_directory, const ChildProcess::Send& send) {
  setpriority(PRIO_PROCESS, 0, kLowestPriority);
  const KernelCompiler compiler(gpu, cudnn_directory);
  for (size_t at = first; at < offers.size(); at += stride) {
    try {
      for (const KernelCode& code : native::generate(*offers[at].first, offers[at].second, gpu).launches)
        compiler.compile(code);
    } catch (const Error& error) {
      trace(error.what());
    }
    send("");
  }
}

}  // namespace

void precompile(const std::vector<TuningJob>& jobs, const GpuModel& gpu, const fs::path& cudnn_directory) {
  Offers offers;
  for (const TuningJob& job : jobs) {
    for (Candidate& candidate : native::offer(*job.task, gpu)) offers.emplace_back(job.task, std::move(candidate));
  }
  const int64_t count = std::min({int64_t{core_count()}, ceil_div(std::ssize(offers), kLeastShare), kMostProcesses});
  std::list<ChildProcess> children;
  for (int64_t first = 0; first < count; ++first) {
    children.emplace_back(
        [&](const ChildProcess::Send& send) { compile_share(offers, first, count, gpu, cudnn_directory, send); });
  }
  Progress progress("compiling kernels", offers.size());
  while (!children.empty()) {
    children.remove_if([&](ChildProcess& child) {
      const bool has_ended = !child.receive(kPatience);
      if (!has_ended) progress.advance();
      return has_ended;
    });
  }
}

}  // namespace smelt
