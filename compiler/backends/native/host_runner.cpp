#include "compiler/backends/native/host_runner.h"

#include <dlfcn.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "compiler/support/cure.h"
#include "compiler/support/host_compiler.h"
#include "compiler/support/templates/embedded.h"
#include "compiler/support/templates/render.h"

namespace smelt {
namespace {

std::string module_source(const std::vector<const KernelCode*>& kernels) {
  std::set<std::string> headers;
  std::set<std::string> names;
  nlohmann::json entries = nlohmann::json::array();
  for (const KernelCode* kernel : kernels) {
    if (!names.insert(kernel->name).second) continue;
    headers.insert(kernel->header);
    entries.push_back({{"name", kernel->name},
                       {"source", kernel->source},
                       {"blocks", kernel->blocks},
                       {"threads", kernel->threads},
                       {"cluster", kernel->cluster},
                       {"shared_bytes", kernel->shared_bytes},
                       {"tensor_maps", kernel->tensor_map_source()}});
  }
  return render("host_module.cpp.inja", {{"headers", headers}, {"kernels", entries}});
}

}  // namespace

HostKernels::HostKernels(const std::vector<const KernelCode*>& kernels) {
  const TemporaryDirectory folder;
  for (const auto& [path, contents] : embedded_files()) {
    if (path.starts_with("kernels/")) write_file(folder.path() / path, contents);
  }
  const fs::path source = folder.path() / "kernels.cpp";
  const fs::path library = folder.path() / "kernels.so";
  write_file(source, module_source(kernels));
  // A misaligned vector access faults on a GPU, so it is made to trap here too.
  build_shared_library(source, library,
                       {"-fno-strict-aliasing", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"},
                       "the kernels");
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw EnvironmentError("cannot load the kernels that were built for the host: {}", dlerror());
  library_.reset(handle, dlclose);
}

void HostKernels::run(const KernelCode& kernel, std::vector<void*> arguments) const {
  void* entry = dlsym(library_.get(), ("run_" + kernel.name).c_str());
  SMELT_CHECK(entry != nullptr);
  reinterpret_cast<void (*)(void**)>(entry)(arguments.data());
}

std::function<void(const Step&, const std::vector<std::byte*>&, std::byte*)> host_kernel_runner(
    const Program& program) {
  std::vector<const KernelCode*> codes;
  for (const Step& step : program.steps) {
    const auto* launches = std::get_if<Launches>(&step.code);
    if (launches == nullptr) {
      throw Curable(InputError("cuDNN's steps cannot run on the CPU\nadd --cudnn none"), without_cudnn());
    }
    for (const KernelCode& code : *launches) codes.push_back(&code);
  }
  return
      [kernels = HostKernels(codes)](const Step& step, const std::vector<std::byte*>& operands, std::byte* workspace) {
        const auto& launches = std::get<Launches>(step.code);
        int fault = 0;
        std::vector<void*> arguments(operands.begin(), operands.end());
        if (step.choice.workspace_bytes > 0) arguments.push_back(workspace);
        if (reports_faults(launches)) arguments.push_back(&fault);
        for (const KernelCode& code : launches) kernels.run(code, arguments);
        if (fault != 0) throw InputError("an index is out of range in {}", step.task.summary());
      };
}

}  // namespace smelt
