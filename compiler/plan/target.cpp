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
    if (!gpu) return std::string();
    const GpuModel& model = gpu->model;
    return fmt::format("{}\n{}\n{}\n{}\n{}", gpu->name, model.sm, model.multiprocessors, model.shared_bytes,
                       model.cache_bytes);
  };
  const std::vector<std::string> lines = split(ask_child(describe, "the GPU's driver"), '\n');
  if (lines.size() < 5) return std::nullopt;
  const auto number = [&](size_t line) { return parse_integer(lines[line], "a property of the GPU"); };
  return GpuInfo{lines[0], {static_cast<int>(number(1)), number(2), number(3), number(4)}};
}

/// Its name keeps its records apart from those of any real card.
GpuInfo as_stand_in(const GpuInfo& gpu, int sm) {
  if (sm >= gpu.model.sm || GpuModel::typical(sm).has_wgmma()) {
    throw Curable(InputError("{} (sm_{}) cannot stand in for sm_{}\nit runs the kernels of older architectures only, "
                             "and those of sm_90 run on no other",
                             quote(gpu.name), gpu.model.sm, sm),
                  {{{FlagEdit::Kind::Drop, "--stand-in"}}, "this command does without"});
  }
  return {fmt::format("{} as sm_{}", gpu.name, sm), gpu.model.standing_in_for(sm)};
}

/// Older records give no sizes, or only the multiprocessors.
Target recorded_target(const GpuInfo& gpu) {
  GpuModel model =
      gpu.model.shared_bytes != 0 && gpu.model.cache_bytes != 0 ? gpu.model : GpuModel::typical(gpu.model.sm);
  model.multiprocessors =
      gpu.model.multiprocessors != 0 ? gpu.model.multiprocessors : GpuModel::typical(model.sm).multiprocessors;
  model.stand_in = gpu.model.stand_in;
  return {.model = model, .gpu = gpu.name, .multiprocessors = gpu.model.multiprocessors};
}

std::string list_of(const std::vector<GpuInfo>& gpus) {
  std::vector<std::string> names;
  for (const GpuInfo& gpu : gpus) names.push_back(fmt::format("{} (sm_{})", quote(gpu.name), gpu.model.sm));
  return names.empty() ? "none" : join(names, ", ");
}

Target choose_gpu(const CompileOptions& options, const Records& records) {
  if (options.stand_in && !options.sm) throw InputError("--stand-in needs --target, the architecture to stand in for");
  const auto is_of_kind = [&](const GpuInfo& gpu) {
    return options.sm.value_or(gpu.model.sm) == gpu.model.sm && options.stand_in == (gpu.model.stand_in != 0);
  };
  const auto fits = [&](const GpuInfo& gpu) {
    return is_of_kind(gpu) && (options.gpu.empty() || options.gpu == gpu.name);
  };
  std::optional<GpuInfo> present = present_gpu();
  if (present && options.stand_in) present = as_stand_in(*present, *options.sm);
  if (present && fits(*present))
    return {.model = present->model,
            .gpu = present->name,
            .gpu_present = true,
            .multiprocessors = present->model.multiprocessors};

  std::vector<GpuInfo> recorded = records.gpus();
  std::erase_if(recorded, std::not_fn(fits));
  if (recorded.size() == 1) return recorded_target(recorded[0]);
  if (recorded.size() > 1) {
    throw Curable(InputError("{} has records for several GPUs: {}\nchoose one with --gpu NAME",
                             quote(records.file().string()), list_of(recorded)),
                  Cure::set("--gpu", recorded[0].name, "this command takes the first"));
  }
  if (!options.gpu.empty()) {
    std::vector<GpuInfo> others = records.gpus();
    std::erase_if(others, std::not_fn(is_of_kind));
    throw Curable(
        InputError("--gpu {} is not here{}, and {} has no records for it\nit has: {}", quote(options.gpu),
                   options.sm ? fmt::format(" as sm_{}", *options.sm) : "", quote(records.file().string()),
                   list_of(records.gpus())),
        others.empty() ? Cure() : Cure::set("--gpu", others[0].name, "this command takes the first that fits"));
  }
  if (options.stand_in) {
    throw Curable(EnvironmentError("--stand-in needs a GPU or its records, and there is neither"),
                  {{{FlagEdit::Kind::Drop, "--stand-in"}}, "this command compiles for the real card, untuned"});
  }
  if (!options.sm && !options.fallback_sm) {
    throw Curable(
        EnvironmentError(
            "there is no GPU here, and no tuning record names one\nsay what to compile for, as in --target sm_90"),
        Cure::set("--target", "sm_90", "this command is for an H100, so put in your own architecture"));
  }
  return {GpuModel::typical(options.sm ? *options.sm : *options.fallback_sm)};
}

std::optional<CudnnInstall> choose_cudnn(const CompileOptions& options, const Target& target) {
  if (options.stand_in && options.cudnn != CudnnSet::None && options.cudnn != CudnnSet::Auto) {
    throw Curable(InputError("--stand-in takes no cuDNN, whose engines are those of the GPU at hand"), without_cudnn());
  }
  if (options.cudnn == CudnnSet::None || options.stand_in) return std::nullopt;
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
