#include "compiler/backends/native/native_backend.h"

#include "compiler/backends/native/native.h"

namespace smelt::native {
namespace {

class NativeBackend : public Backend {
 public:
  NativeBackend(Device& device, const GpuModel& gpu)
      : device_(device), gpu_(gpu), fault_(device.allocate(sizeof(int))) {}

  std::vector<Candidate> offer(const Task& task) override { return native::offer(task, gpu_); }

  Runnable build(const Task& task, const Candidate& candidate) override {
    Kernel kernel = generate(task, candidate, gpu_);
    std::vector<Device::Launcher> launchers;
    for (const KernelCode& code : kernel.launches) launchers.push_back(device_.load(code));
    const auto enqueue = [launchers, has_workspace = kernel.workspace_bytes > 0,
                          fault = reports_faults(kernel.launches) ? fault_.get() : nullptr](
                             std::vector<void*> arguments, void* workspace) {
      if (has_workspace) arguments.push_back(workspace);
      if (fault != nullptr) arguments.push_back(fault);
      for (const Device::Launcher& launch : launchers) launch(arguments);
    };
    return {.task = std::move(kernel.task), .workspace_bytes = kernel.workspace_bytes, .enqueue = enqueue};
  }

 private:
  Device& device_;
  GpuModel gpu_;
  Device::Memory fault_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Device& device, const GpuModel& gpu) {
  return std::make_unique<NativeBackend>(device, gpu);
}

}  // namespace smelt::native
