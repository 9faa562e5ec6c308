#include "compiler/plan/target.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/cudnn/cudnn_backend.h"
#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/support/child_process.h"
#include "compiler/support/cure.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

std::optional<GpuInfo> present_gpu() {
  const auto describe = [] {
    const std::optional<GpuInfo> gpu = query_gpu();
    return gpu ? fmt::format("{}\n{}\n{}", gpu->name, gpu->sm, gpu->multiprocessors) : "";
  };
  const std::vector<std::string> lines = split(ask_child(describe, "the GPU's driver"), '\n');
  if (lines.size() < 3) return std::nullopt;
  return GpuInfo{lines[0], static_cast<int>(parse_integer(lines[1], "compute capability")),
                 static_cast<int>(parse_integer(lines[2], "multiprocessor count"))};
}

std::string list_of(const std::vector<GpuInfo>& gpus) {
  std::vector<std::string> names;
  for (const GpuInfo& gpu : gpus) names.push_back(fmt::format("{} (sm_{})", quote(gpu.name), gpu.sm));
  return names.empty() ? "none" : join(names, ", ");
}

Target choose_gpu(const CompileOptions& options, const Records& records) {
  const auto fits = [&](const GpuInfo& gpu) {
    return options.sm.value_or(gpu.sm) == gpu.sm && (options.gpu.empty() || options.gpu == gpu.name);
  };
  if (const std::optional<GpuInfo> gpu = present_gpu(); gpu && fits(*gpu))
    return {.sm = gpu->sm, .gpu = gpu->name, .gpu_present = true, .multiprocessors = gpu->multiprocessors};

  std::vector<GpuInfo> recorded = records.gpus();
  std::erase_if(recorded, std::not_fn(fits));
  if (recorded.size() == 1)
    return {.sm = recorded[0].sm, .gpu = recorded[0].name, .multiprocessors = recorded[0].multiprocessors};
  if (recorded.size() > 1) {
    throw Curable(InputError("{} has records for several GPUs: {}\nchoose one with --gpu NAME",
                             quote(records.file().string()), list_of(recorded)),
                  Cure::set("--gpu", recorded[0].name, "this command takes the first"));
  }
  if (!options.gpu.empty()) {
    std::vector<GpuInfo> others = records.gpus();
    std::erase_if(others, [&](const GpuInfo& gpu) { return options.sm.value_or(gpu.sm) != gpu.sm; });
    throw Curable(
        InputError("--gpu {} is not here{}, and {} has no records for it\nit has: {}", quote(options.gpu),
                   options.sm ? fmt::format(" as sm_{}", *options.sm) : "", quote(records.file().string()),
                   list_of(records.gpus())),
        others.empty() ? Cure() : Cure::set("--gpu", others[0].name, "this command takes the first that fits"));
  }
  if (!options.sm && !options.fallback_sm) {
    throw Curable(
        EnvironmentError(
            "there is no GPU here, and no tuning record names one\nsay what to compile for, as in --target sm_90"),
        Cure::set("--target", "sm_90", "this command is for an H100, so put in your own architecture"));
  }
  return {options.sm ? *options.sm : *options.fallback_sm};
}

std::optional<CudnnInstall> choose_cudnn(const CompileOptions& options, const Target& target) {
  if (options.cudnn == CudnnSet::None) return std::nullopt;
  std::optional<CudnnInstall> install = find_cudnn(options.cudnn_root);
  if (target.gpu.empty()) return std::nullopt;
  if (!install || install->include_directory.empty()) {
    const std::string problem = install
                                    ? fmt::format("the cuDNN in {} has no headers", quote(install->library_directory))
                                    : "cuDNN 9 was not found";
    if (options.cudnn != CudnnSet::Auto) {
      throw Curable(EnvironmentError("{}\nname its folder with --cudnn-root, or use --cudnn none", problem),
                    without_cudnn());
    }
    report(problem + ", so only native kernels are used\nname its folder with --cudnn-root");
    return std::nullopt;
  }
  install->version = parse_integer(ask_child([&] { return std::to_string(cudnn::query_version(*install)); }, "cuDNN"),
                                   "cuDNN's version");
  return install;
}

}  // namespace

TuningSession open_tuning_session(const CompileOptions& options) {
  Records records(options.tuning.empty() ? cache_directory() / "tuning" / (options.name + ".json")
                                         : fs::path(options.tuning));
  Target target = choose_gpu(options, records);
  target.cudnn = choose_cudnn(options, target);
  if (options.cudnn != CudnnSet::Auto && !environment_variable("SMELT_FORCE_CUDNN").empty())
    target.forced = options.cudnn;
  return {std::move(target), std::move(records), options.locked};
}

}  // namespace smelt
