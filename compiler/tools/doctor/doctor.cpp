#include "compiler/tools/doctor/doctor.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/support/text.h"
#include "compiler/tools/doctor/probes.h"

namespace smelt::doctor {
namespace {

using Level = Finding::Level;

constexpr Version kOldestCmake{3, 21};
constexpr Version kOldestCuda{12, 0};
constexpr int kOldestSm = 75;
/// The kernels that use thread block clusters, from sm_90 on, need st.async.
constexpr Version kOldestCudaForClusters{12, 1};

Cure without_build() { return Cure::set("--no-build", "", "this command writes the sources, to be built elsewhere"); }

/// The line of a compiler's output that says most.
std::string first_error(const std::string& output) {
  const std::vector<std::string> lines = split(output, '\n');
  const auto found = std::ranges::find_if(lines, [](const std::string& line) {
    return line.find("error") != std::string::npos || line.find("fatal") != std::string::npos;
  });
  return found != lines.end() ? *found : lines[0];
}

class Examination {
 public:
  explicit Examination(const Job& job) : job_(job), sm_(job.sm) {}

  std::vector<Finding> run() {
    check("driver", &Examination::check_driver);
    if (job_.builds) {
      check("CMake", &Examination::check_cmake, without_build());
      check("toolkit", &Examination::check_toolkit, without_build());
      check("host compiler", &Examination::check_host_compiler, without_build());
    }
    if (tunes_ || job_.lists_all) {
      if (job_.uses_cudnn) check("cuDNN", &Examination::check_cudnn, without_cudnn());
      check("NVRTC", &Examination::check_nvrtc);
    }
    return std::move(findings_);
  }

 private:
  void check(const char* subject, void (Examination::*body)(), Cure cure = {}) {
    subject_ = subject;
    cure_ = std::move(cure);
    try {
      (this->*body)();
    } catch (const EnvironmentError& error) {
      add(Level::Problem, "{}", error.what());
    }
  }

  template <typename... Args>
  void add(Level level, fmt::format_string<Args...> format, Args&&... arguments) {
    findings_.push_back({level, subject_, fmt::format(format, std::forward<Args>(arguments)...), cure_});
  }

  /// What is made for one major version of CUDA runs on the drivers of that version and later ones.
  void check_against_driver(Version cuda, const char* remedy) {
    if (!driver_ || !driver_->gpu || cuda.major <= driver_->cuda.major) return;
    add(tunes_ ? Level::Problem : Level::Warning,
        "it is for CUDA {}, and the driver runs only up to CUDA {}\ninstall a driver for CUDA {}, or {} for CUDA {}",
        cuda.text(), driver_->cuda.text(), cuda.major, remedy, driver_->cuda.major);
  }

  /// A compile goes on, since tuning rejects what does not compile, and a project that needs more says so itself.
  void check_clusters(Version cuda, const char* remedy) {
    if (sm_.value_or(0) < 90 || cuda >= kOldestCudaForClusters) return;
    add(job_.lists_all ? Level::Problem : Level::Warning,
        "CUDA {} lacks st.async, so it cannot compile the sm_{} kernels that use clusters\n{} of CUDA {} or later",
        cuda.text(), *sm_, remedy, kOldestCudaForClusters.text());
  }

  void check_driver() {
    constexpr const char* kWithout = "smelt compile needs --target or tuning records, and nothing can be tuned or run";
    driver_ = probe_driver();
    if (!driver_) return add(Level::Absent, "there is no libcuda.so.1\n{}", kWithout);
    if (!driver_->failure.empty()) {
      // A compile goes on as it would without a GPU.
      return add(job_.lists_all ? Level::Problem : Level::Warning,
                 "it does not start: {}\nreboot after a driver update; keep the toolkit's stubs and compat folders out "
                 "of LD_LIBRARY_PATH;\nin a container, pass the GPU in",
                 driver_->failure);
    }
    if (!driver_->gpu) {
      return add(Level::Absent, "for CUDA {}, but it sees no GPU; look at CUDA_VISIBLE_DEVICES\n{}",
                 driver_->cuda.text(), kWithout);
    }
    const GpuInfo& gpu = *driver_->gpu;
    add(Level::Ok, "for CUDA {}, with {} (sm_{})", driver_->cuda.text(), gpu.name, gpu.model.sm);
    if (!sm_) sm_ = gpu.model.sm;
    tunes_ = job_.may_tune && sm_ == gpu.model.sm;
    if (*sm_ < kOldestSm) {
      add(Level::Problem, "the GPU is older than sm_{}\nchoose another with CUDA_VISIBLE_DEVICES, or give --target",
          kOldestSm);
    }
  }

  void check_cmake() {
    const std::optional<Tool> cmake = find_cmake();
    if (!cmake) return add(Level::Problem, "cmake is not on PATH\ninstall CMake {} or later", kOldestCmake.text());
    if (cmake->version < kOldestCmake) {
      return add(Level::Problem, "{} is version {}\ninstall CMake {} or later", cmake->path.string(),
                 cmake->version.text(), kOldestCmake.text());
    }
    add(Level::Ok, "{}, {}", cmake->version.text(), cmake->path.string());
  }

  void check_toolkit() {
    constexpr const char* kRemedy = "set CUDAToolkit_ROOT to a toolkit";
    const std::optional<Tool> nvcc = find_nvcc();
    if (!nvcc) {
      return add(Level::Problem,
                 "there is no nvcc\ninstall the CUDA Toolkit {} or later, and put its bin folder on PATH",
                 kOldestCuda.text());
    }
    if (nvcc->version < kOldestCuda) {
      return add(Level::Problem, "{} is of CUDA {}\n{} of CUDA {} or later", nvcc->path.string(), nvcc->version.text(),
                 kRemedy, kOldestCuda.text());
    }
    nvcc_ = nvcc;
    add(Level::Ok, "CUDA {}, {}", nvcc->version.text(), nvcc->path.string());
    check_against_driver(nvcc->version, kRemedy);
    check_clusters(nvcc->version, kRemedy);
  }

  void check_host_compiler() {
    const std::optional<Tool> host = find_host_compiler();
    if (!host) {
      const std::string given = environment_variable("CXX");
      return add(Level::Problem, "{}\ninstall g++, or set CXX to a C++ compiler",
                 given.empty() ? "there is no c++ on PATH" : "CXX names " + quote(given) + ", which is not there");
    }
    add(Level::Ok, "{}, {}", host->version.text(), host->path.string());
    const std::optional<std::string> complaint = nvcc_ ? try_nvcc(*nvcc_, *host, sm_) : std::nullopt;
    if (!complaint) return;
    if (sm_ && complaint->find("Unsupported gpu architecture") != std::string::npos) {
      subject_ = "toolkit";
      return add(Level::Problem,
                 "CUDA {} cannot compile for sm_{}\ncheck --target, or set CUDAToolkit_ROOT to a newer toolkit",
                 nvcc_->version.text(), *sm_);
    }
    add(Level::Problem,
        "nvcc {} cannot compile an empty kernel with it: {}\nset CXX to a compiler that this toolkit supports, or "
        "CUDAToolkit_ROOT to a newer toolkit",
        nvcc_->version.text(), first_error(*complaint));
  }

  void check_cudnn() {
    constexpr const char* kWithout =
        "only native kernels are used; name a full cuDNN 9 with --cudnn-root or CUDNN_ROOT";
    constexpr const char* kComplete =
        "use a cuDNN that has all its parts, which the 9.20.0.48 wheel has not, or hide the other";
    // A compile says these two itself, and knows whether it can do without.
    const std::optional<CudnnInstall> install = find_cudnn(job_.cudnn_root);
    if (!install) return add(Level::Absent, "there is no {}\n{}", kCudnnSoname, kWithout);
    cudnn_directory_ = install->library_directory;
    if (install->include_directory.empty()) {
      return add(Level::Absent, "the one in {} has no headers\n{}", install->library_directory, kWithout);
    }
    const Cudnn cudnn = probe_cudnn(*install);
    add(Level::Ok, "{} for CUDA {}, {}", cudnn_version_text(cudnn.version), cudnn.cuda.major,
        install->library_directory);
    check_against_driver(cudnn.cuda, "set CUDNN_ROOT to a cuDNN");
    if (const std::optional<int64_t> headers = cudnn_header_version(*install); headers && *headers != cudnn.version) {
      add(Level::Warning, "the headers in {} are of {}\ninstall the headers of the same version",
          install->include_directory, cudnn_version_text(*headers));
    }
    if (cudnn.refuses_parts) {
      add(Level::Problem, "it loads a part of another version, and then refuses all work{}\n{}",
          cudnn.foreign_parts.empty() ? "" : ": " + join(cudnn.foreign_parts, ", "), kComplete);
    } else if (!cudnn.foreign_parts.empty()) {
      add(Level::Warning, "it loads {} from another installation\n{}", join(cudnn.foreign_parts, ", "), kComplete);
    }
    const std::string major = std::to_string(cudnn.cuda.major);
    std::vector<std::string> sonames{"libcudnn_engines_runtime_compiled.so.9", "libcudnn_engines_precompiled.so.9",
                                     "libcudnn_heuristic.so.9", "libnvrtc.so." + major, "libcublasLt.so." + major};
    if (cudnn.version >= 92100) sonames.emplace_back("libcudnn_engines_tensor_ir.so.9");
    for (const std::string& soname : sonames) {
      // cuDNN's own parts must be of its version, and so lie beside it.
      const std::optional<fs::path> path = find_nvidia_library(soname, cudnn_directory_);
      if (path && (!soname.starts_with("libcudnn") || path->parent_path() == cudnn_directory_)) continue;
      add(Level::Warning, "there is no {}, so the engines that need it are lost\ninstall it beside cuDNN", soname);
    }
  }

  void check_nvrtc() {
    constexpr const char* kRemedy = "put first in LD_LIBRARY_PATH an NVRTC";
    const std::optional<fs::path> path = find_nvrtc(cudnn_directory_);
    if (!path) {
      return add(tunes_ ? Level::Problem : Level::Absent,
                 "there is no libnvrtc.so, which tuning needs\nput the CUDA Toolkit's nvcc on PATH, or set CUDA_HOME");
    }
    const Nvrtc nvrtc = probe_nvrtc(*path);
    add(Level::Ok, "{}, {}", nvrtc.version.text(), path->string());
    check_against_driver(nvrtc.version, kRemedy);
    check_clusters(nvrtc.version, kRemedy);
    if (tunes_ && sm_ && std::ranges::count(nvrtc.targets, *sm_) == 0) {
      add(Level::Problem, "it cannot compile for sm_{}\n{} that can", *sm_, kRemedy);
    } else if (nvcc_ && nvcc_->version != nvrtc.version) {
      add(Level::Warning, "kernels are checked and timed as it compiles them, but built by nvcc {}\n{} of that version",
          nvcc_->version.text(), kRemedy);
    }
  }

  const Job& job_;
  std::optional<int> sm_;
  std::optional<Driver> driver_;
  std::optional<Tool> nvcc_;
  fs::path cudnn_directory_;
  bool tunes_ = false;

  std::vector<Finding> findings_;
  std::string subject_;  ///< Of the check in hand, as is `cure_`.
  Cure cure_;
};

}  // namespace

std::vector<Finding> examine(const Job& job) { return Examination(job).run(); }

void require_health(const Job& job) {
  std::vector<Finding> problems;
  std::vector<std::string> lines;
  for (const Finding& finding : examine(job)) {
    const std::string message = finding.subject + ": " + replace_all(finding.text, "\n", "\n  ");
    if (finding.level == Level::Warning) report("warning: " + message);
    if (finding.level != Level::Problem) continue;
    problems.push_back(finding);
    lines.push_back(message);
  }
  if (problems.empty()) return;
  const bool one_cure = std::ranges::all_of(
      problems, [&](const Finding& problem) { return problem.cure.effect == problems[0].cure.effect; });
  throw Curable(EnvironmentError("{}\n`smelt doctor` shows all that was found", join(lines, "\n")),
                one_cure ? problems[0].cure : Cure());
}

}  // namespace smelt::doctor
