#include "compiler/tools/doctor/probes.h"

#include <cuda.h>
#include <cudnn_graph.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/backends/gpu/shared_library.h"
#include "compiler/support/child_process.h"
#include "compiler/support/error.h"
#include "compiler/support/hash.h"
#include "compiler/support/paths.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace smelt::doctor {
namespace {

using nlohmann::json;

json ask(const std::function<json()>& query, const char* subject) {
  return json::parse(ask_child([&] { return query().dump(); }, subject));
}

/// Only routines that every driver has, however old.
struct DriverApi {
  SharedLibrary library{"libcuda.so.1"};
  SMELT_ROUTINE(cuDriverGetVersion);
  SMELT_ROUTINE(cuInit);
  SMELT_ROUTINE(cuGetErrorString);
  SMELT_ROUTINE(cuDeviceGetName);
  SMELT_ROUTINE(cuDeviceGetAttribute);
};

json describe_driver() {
  std::optional<DriverApi> cuda;
  try {
    cuda.emplace();
  } catch (const EnvironmentError&) {
    return nullptr;
  }
  int version = 0;
  cuda->cuDriverGetVersion(&version);
  json answer{{"version", version}};
  const CUresult status = cuda->cuInit(0);
  if (status == CUDA_SUCCESS) {
    char name[256] = {};
    int major = 0;
    int minor = 0;
    cuda->cuDeviceGetName(name, sizeof name - 1, 0);
    cuda->cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
    cuda->cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);
    answer.update({{"gpu", std::string(name)}, {"sm", major * 10 + minor}});
  } else if (status != CUDA_ERROR_NO_DEVICE) {
    const char* text = nullptr;
    cuda->cuGetErrorString(status, &text);
    answer["failure"] =
        fmt::format("{} (error {})", text != nullptr ? text : "no reason given", static_cast<int>(status));
  }
  return answer;
}

struct NvrtcApi {
  SharedLibrary library;
  SMELT_ROUTINE(nvrtcVersion);
  SMELT_ROUTINE(nvrtcGetNumSupportedArchs);
  SMELT_ROUTINE(nvrtcGetSupportedArchs);
};

struct CudnnApi {
  SharedLibrary library;
  SMELT_ROUTINE(cudnnBackendCreateDescriptor);
  SMELT_ROUTINE(cudnnBackendFinalize);
};

/// Runs a program, and reads the two numbers that follow `label` in what it prints.
Tool tool_at(const fs::path& path, const char* flag, std::string_view label) {
  Tool tool{path};
  const std::string output = run_process({path, flag}).output;
  if (const size_t at = output.find(label); at != std::string::npos) {
    char* end = nullptr;
    tool.version.major = static_cast<int>(std::strtol(output.c_str() + at + label.size(), &end, 10));
    if (*end == '.') tool.version.minor = static_cast<int>(std::strtol(end + 1, nullptr, 10));
  }
  return tool;
}

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

}  // namespace

std::optional<Driver> probe_driver() {
  const json answer = ask(describe_driver, "the GPU's driver");
  if (answer.is_null()) return std::nullopt;
  Driver driver{Version::of_cuda(answer.at("version")), answer.value("failure", "")};
  if (answer.contains("gpu")) driver.gpu = GpuInfo{answer.at("gpu"), {answer.at("sm")}};
  return driver;
}

Nvrtc probe_nvrtc(const fs::path& library) {
  const auto describe = [&] {
    const NvrtcApi api{SharedLibrary(library)};
    Version version;
    int count = 0;
    api.nvrtcVersion(&version.major, &version.minor);
    api.nvrtcGetNumSupportedArchs(&count);
    std::vector<int> targets(count);
    api.nvrtcGetSupportedArchs(targets.data());
    return json{version.major, version.minor, targets};
  };
  const json answer = ask(describe, "NVRTC");
  return {{answer.at(0), answer.at(1)}, answer.at(2).get<std::vector<int>>()};
}

Cudnn probe_cudnn(const CudnnInstall& install) {
  const auto describe = [&] {
    const SharedLibrary library(fs::path(install.library_directory) / kCudnnSoname);
    const auto call = [&](const char* name) { return reinterpret_cast<size_t (*)()>(library.symbol(name))(); };
    json answer{call("cudnnGetVersion"), call("cudnnGetCudartVersion"), json::array(), false};
    if (!is_file(fs::path(install.library_directory) / "libcudnn_graph.so.9")) return answer;
    // Finalising any descriptor makes cuDNN load its parts, and needs no GPU.
    const CudnnApi api{library};
    cudnnBackendDescriptor_t tensor = nullptr;
    api.cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &tensor);
    answer[3] = api.cudnnBackendFinalize(tensor) == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH;
    for (const std::string& path : loaded_libraries()) {
      if (is_foreign_cudnn_part(path, install.library_directory)) answer[2].push_back(path);
    }
    return answer;
  };
  const json answer = ask(describe, "cuDNN");
  return {answer.at(0), Version::of_cuda(answer.at(1)), answer.at(2).get<std::vector<std::string>>(), answer.at(3)};
}

std::optional<int64_t> cudnn_header_version(const CudnnInstall& install) {
  const fs::path header = fs::path(install.include_directory) / "cudnn_version.h";
  if (!is_file(header)) return std::nullopt;
  const std::string text = read_file(header);
  int64_t version = 0;
  for (const std::string part : {"#define CUDNN_MAJOR ", "#define CUDNN_MINOR ", "#define CUDNN_PATCHLEVEL "}) {
    const size_t at = text.find(part);
    if (at == std::string::npos) return std::nullopt;
    version = version * 100 + std::strtol(text.c_str() + at + part.size(), nullptr, 10);
  }
  return version;
}

std::optional<Tool> find_cmake() {
  const std::optional<fs::path> path = find_on_path("cmake");
  return path ? std::optional(tool_at(*path, "--version", "version ")) : std::nullopt;
}

std::optional<Tool> find_nvcc() {
  // The order is that of CMake's FindCUDAToolkit.
  std::vector<fs::path> places;
  const auto add_root = [&](const fs::path& root) {
    if (!root.empty()) places.insert(places.end(), {root / "bin/nvcc", root / "nvcc"});
  };
  for (const char* variable : {"CUDAToolkit_ROOT", "CUDA_PATH"}) add_root(environment_variable(variable));
  for (const std::string& prefix : split(environment_variable("CMAKE_PREFIX_PATH"), ':')) add_root(prefix);
  places.push_back(find_on_path("nvcc").value_or(""));
  for (const char* root : {"/usr/local/cuda", "/usr/local", "/usr"}) add_root(root);
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator("/usr/local", unreadable)) {
    if (entry.path().filename().string().starts_with("cuda-")) add_root(entry.path());
  }
  const auto found = std::ranges::find_if(places, is_file);
  return found != places.end() ? std::optional(tool_at(*found, "--version", "release ")) : std::nullopt;
}

std::optional<Tool> find_host_compiler() {
  const std::string given = environment_variable("CXX");
  std::vector<std::string> names{"c++", "g++", "clang++"};
  if (!given.empty()) names = {given, given.substr(0, given.find(' '))};  // CMake allows arguments after it.
  for (const std::string& name : names) {
    const std::optional<fs::path> path = name.find('/') != std::string::npos ? name : find_on_path(name);
    if (!path || !is_file(*path)) continue;
    // clang has only the second, and gives there what g++ gives for the first.
    const Tool tool = tool_at(*path, "-dumpfullversion", "");
    return tool.version.major > 0 ? tool : tool_at(*path, "-dumpversion", "");
  }
  return std::nullopt;
}

std::set<int> nvcc_targets(const Tool& nvcc) {
  std::set<int> targets;
  for (const std::string& line : split(run_process({nvcc.path, "--list-gpu-code"}).output, '\n')) {
    if (line.starts_with("sm_")) targets.insert(std::stoi(line.substr(3)));
  }
  return targets;
}

std::optional<std::string> try_nvcc(const Tool& nvcc, const Tool& host_compiler, std::optional<int> sm) {
  std::vector<std::string> command{nvcc.path, "-ccbin", host_compiler.path, "-std=c++17"};
  if (sm) command.insert(command.end(), {"-gencode", fmt::format("arch=compute_{0},code=sm_{0}", *sm)});
  std::string key = join(command, " ");
  for (const Tool& tool : {nvcc, host_compiler}) {
    key += fmt::format(" {} {}", tool.version.text(), fs::last_write_time(tool.path).time_since_epoch().count());
  }
  for (const char* variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}) key += " " + environment_variable(variable);
  const fs::path success = cache_directory() / "toolchains" / fingerprint(key);
  if (is_file(success)) return std::nullopt;

  const TemporaryDirectory scratch(plain_temporary_directory());
  write_file(scratch.path() / "trial.cu", "__global__ void trial() {}\n");
  command.insert(command.end(), {"-c", scratch.path() / "trial.cu", "-o", scratch.path() / "trial.o"});
  const ProcessResult result = run_process(command, {{"TMPDIR", scratch.path()}});
  if (result.status != 0) return result.output;
  try {
    write_file(success, key + "\n");
  } catch (const EnvironmentError& error) {
    trace(error.what());  // A build from records needs no cache, and so may have none that it can write.
  }
  return std::nullopt;
}

}  // namespace smelt::doctor
