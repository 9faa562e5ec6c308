#include "compiler/backends/gpu/nvrtc.h"

#include <fmt/format.h>
#include <nvrtc.h>

#include <regex>

#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/backends/gpu/shared_library.h"
#include "compiler/support/error.h"
#include "compiler/support/hash.h"
#include "compiler/support/templates/embedded.h"
#include "compiler/support/templates/kernel_headers.h"
#include "compiler/support/text.h"

namespace smelt {

struct KernelCompiler::Api {
  SharedLibrary library;
  SMELT_ROUTINE(nvrtcCreateProgram);
  SMELT_ROUTINE(nvrtcDestroyProgram);
  SMELT_ROUTINE(nvrtcCompileProgram);
  SMELT_ROUTINE(nvrtcGetProgramLogSize);
  SMELT_ROUTINE(nvrtcGetProgramLog);
  SMELT_ROUTINE(nvrtcGetCUBINSize);
  SMELT_ROUTINE(nvrtcGetCUBIN);
};

namespace {

std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  return pointers;
}

std::string version_of(const SharedLibrary& nvrtc) {
  int major = 0;
  int minor = 0;
  reinterpret_cast<decltype(&nvrtcVersion)>(nvrtc.symbol("nvrtcVersion"))(&major, &minor);
  return fmt::format("{}.{}", major, minor);
}

/// The log has ptxas's report, and ends with a NUL.
CompiledKernel from_log_and_cubin(const std::string& both) {
  const std::string log = both.substr(0, both.find('\0'));
  const auto figure = [&](const char* unit) -> int64_t {
    std::smatch found;
    return std::regex_search(log, found, std::regex(fmt::format(R"((\d+) {})", unit))) ? std::stoll(found[1]) : 0;
  };
  return {both.substr(std::min(log.size() + 1, both.size())), figure("registers"), figure("bytes spill stores"),
          figure("bytes stack frame")};
}

}  // namespace

fs::path preload_nvrtc(const fs::path& cudnn_directory) {
  const std::optional<fs::path> path = find_nvrtc(cudnn_directory);
  if (!path)
    throw EnvironmentError("cannot find NVRTC (libnvrtc.so)\nput the CUDA Toolkit's nvcc on PATH, or set CUDA_HOME");
  const fs::path builtins = path->parent_path() / ("libnvrtc-builtins.so." + version_of(SharedLibrary(*path)));
  if (fs::exists(builtins)) const SharedLibrary preloaded(builtins);
  return *path;
}

KernelCompiler::KernelCompiler(const GpuModel& gpu, const fs::path& cudnn_directory)
    : options_{"--gpu-architecture=sm_" + gpu.virtual_architecture(), "--std=c++17",
               "--device-as-default-execution-space", "--ptxas-options=-v"} {
  if (gpu.stand_in != 0) options_.push_back("--ptxas-options=-arch=sm_" + gpu.real_architecture());
  api_ = std::make_shared<Api>(Api{SharedLibrary(preload_nvrtc(cudnn_directory))});
  context_ = version_of(api_->library) + join(options_, " ");
}

CompiledKernel KernelCompiler::compile(const KernelCode& kernel) const {
  const std::string source = fmt::format("#include \"{}\"\nnamespace smelt {{\n{}}}\n", kernel.header, kernel.source);
  const std::vector<std::string> names = with_included_headers(kernel.header);
  std::vector<std::string> texts;
  for (const std::string& name : names) texts.emplace_back(embedded_files().at(name));
  const fs::path cached =
      cache_directory() / "kernels" / (fingerprint(context_ + join(texts, "") + source) + ".kernel");
  if (std::error_code absent; fs::exists(cached, absent)) return from_log_and_cubin(read_file(cached));

  nvrtcProgram program = nullptr;
  api_->nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                           c_strings(texts).data(), c_strings(names).data());
  const std::unique_ptr<nvrtcProgram, decltype(api_->nvrtcDestroyProgram)> owner(&program, api_->nvrtcDestroyProgram);
  const nvrtcResult status =
      api_->nvrtcCompileProgram(program, static_cast<int>(options_.size()), c_strings(options_).data());
  size_t size = 0;
  api_->nvrtcGetProgramLogSize(program, &size);
  std::string log(size, '\0');
  api_->nvrtcGetProgramLog(program, log.data());
  if (status != NVRTC_SUCCESS) throw EnvironmentError("NVRTC could not compile {}: {}", kernel.name, log.c_str());
  api_->nvrtcGetCUBINSize(program, &size);
  std::string cubin(size, '\0');
  api_->nvrtcGetCUBIN(program, cubin.data());
  const std::string both = log.substr(0, log.find('\0')) + '\0' + cubin;
  write_file(cached, both);
  return from_log_and_cubin(both);
}

}  // namespace smelt
