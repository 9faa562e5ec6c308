#include "compiler/tune/observe.h"

#include <algorithm>
#include <deque>

#include "compiler/backends/cudnn/cudnn_backend.h"
#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/backends/gpu/shared_library.h"
#include "compiler/support/child_process.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tune/gpu_lock.h"

namespace smelt {
namespace {

/// Each process takes a CUDA context, and with it half a gigabyte of the GPU's memory.
constexpr size_t kMostAtOnce = 8;

bool is_shipped(const std::string& file) {
  return file.starts_with("libcudnn") || file.starts_with("libcublas") || file.starts_with("libnvrtc.") ||
         file.starts_with("libnvJitLink") || file.starts_with("libcudart");
}

/// "libnvrtc.so.13.0.88" gives "libnvrtc.so.13".
std::string soname_of(const std::string& file) { return file.substr(0, file.find('.', file.find(".so.") + 4)); }

void run_plan(const PlanToObserve& subject, const CudnnInstall& install, const ChildProcess::Send& send) {
  Device& device = *open_gpu({}, install.library_directory).release();
  const Runnable runnable = cudnn::restore(device, install, *subject.task, subject.candidate, subject.plan);
  std::vector<Device::Memory> buffers;
  const auto allocate = [&](int64_t bytes) {
    if (!buffers.emplace_back(device.allocate(bytes))) throw EnvironmentError("the GPU has no room");
    return buffers.back().get();
  };
  std::vector<void*> operands;
  for (size_t operand = 0; operand < subject.task->operands.size(); ++operand)
    operands.push_back(allocate(subject.task->operand_span(operand)));
  void* workspace = allocate(runnable.workspace_bytes);
  {
    const FileLock lock(gpu_lock_path());
    device.time([&] { runnable.enqueue(operands, workspace); }, [] {}, 1);
  }
  for (const fs::path path : loaded_libraries()) {
    if (is_shipped(path.filename()) && !is_foreign_cudnn_part(path, install.library_directory))
      send(soname_of(path.filename()));
  }
}

Observation collect(ChildProcess& child) {
  Observation observation;
  try {
    while (const std::optional<std::string> library = child.receive(std::nullopt))
      observation.libraries.push_back(*library);
    observation.failure = child.failure();
  } catch (const EnvironmentError& error) {
    observation.failure = std::string("failed: ") + error.what();
  }
  std::ranges::sort(observation.libraries);
  observation.libraries.erase(std::unique(observation.libraries.begin(), observation.libraries.end()),
                              observation.libraries.end());
  return observation;
}

}  // namespace

std::vector<Observation> observe_libraries(const std::vector<PlanToObserve>& plans, const CudnnInstall& install) {
  const auto body_for = [&](size_t i) {
    return [&, i](const ChildProcess::Send& send) { run_plan(plans[i], install, send); };
  };
  std::vector<Observation> observations;
  std::deque<ChildProcess> running;
  while (observations.size() < plans.size()) {
    while (running.size() < kMostAtOnce && observations.size() + running.size() < plans.size()) {
      running.emplace_back(body_for(observations.size() + running.size()));
    }
    observations.push_back(collect(running.front()));
    running.pop_front();
  }
  // A failure may only mean that the processes together ran out of memory.
  for (size_t i = 0; i < plans.size(); ++i) {
    if (observations[i].failure.empty()) continue;
    ChildProcess alone(body_for(i));
    observations[i] = collect(alone);
  }
  return observations;
}

}  // namespace smelt
