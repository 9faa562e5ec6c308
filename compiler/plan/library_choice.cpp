#include "compiler/plan/library_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/cudnn/cudnn_backend.h"
#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/support/cure.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// What a library must gain in speed to be worth shipping.
constexpr double kWorthwhileGain = 1.03;

/// Every union of the library sets that candidates need. There are few such sets, so there are few unions.
std::set<Libraries> possible_sets(const MeasuredGraph& measured) {
  std::set<Libraries> needs;
  for (const std::vector<Measurement>& measurements : measured.measurements) {
    for (const Measurement& measurement : measurements)
      needs.emplace(measurement.libraries.begin(), measurement.libraries.end());
  }
  std::set<Libraries> unions{Libraries()};
  for (const Libraries& need : needs) {
    for (Libraries more : std::set<Libraries>(unions)) {
      more.insert(need.begin(), need.end());
      unions.insert(std::move(more));
    }
  }
  return unions;
}

}  // namespace

CudnnSet set_of(const MeasuredGraph& measured, const Selection& selection) {
  CudnnSet set = CudnnSet::None;
  for (const auto& [group, index] : selection.choices) {
    const Candidate& candidate = measured.measurements[group][index].candidate;
    if (candidate.backend != BackendId::Cudnn) continue;
    if (!cudnn::is_runtime_compiled(candidate)) return CudnnSet::Full;
    set = CudnnSet::Jit;
  }
  return set;
}

std::vector<std::string> locate_libraries(const Libraries& libraries, const CudnnInstall& install) {
  std::vector<std::string> paths;
  for (const std::string& soname : libraries) {
    const std::optional<fs::path> path = find_nvidia_library(soname, install.library_directory);
    if (!path) {
      throw Curable(
          EnvironmentError(
              "the tuned cuDNN engines load {}, which is not on this machine\ninstall it, or use --cudnn none",
              quote(soname)),
          without_cudnn());
    }
    paths.push_back(*path);
  }
  return paths;
}

std::vector<LibraryOption> library_options(const MeasuredGraph& measured, const Target& target, bool deterministic) {
  std::vector<LibraryOption> options;
  for (const Libraries& allowed : possible_sets(measured)) {
    LibraryOption option{.selection = select_fastest(measured, {allowed, deterministic})};
    if (option.selection.libraries != allowed) continue;
    option.set = set_of(measured, option.selection);
    for (const std::string& path : locate_libraries(allowed, target.cudnn.value_or(CudnnInstall()))) {
      option.library_bytes += static_cast<int64_t>(fs::file_size(path));
    }
    options.push_back(std::move(option));
  }
  return options;
}

const LibraryOption& choose_libraries(const std::vector<LibraryOption>& options, CudnnSet wanted) {
  std::vector<const LibraryOption*> admitted;
  // Where no step gains from the set that was asked for, the next smaller one is all that it comes to.
  for (const CudnnSet set : {CudnnSet::Full, CudnnSet::Jit, CudnnSet::None}) {
    if (wanted != CudnnSet::Auto && (set < wanted || !admitted.empty())) continue;
    for (const LibraryOption& option : options) {
      if (option.set == set) admitted.push_back(&option);
    }
  }
  const auto speed = [](const LibraryOption* option) {
    return std::pair(option->selection.untimed_steps, option->selection.time_us);
  };
  const auto [fewest_untimed, least_time] = speed(std::ranges::min(admitted, {}, speed));
  const std::pair good_enough(fewest_untimed, least_time * kWorthwhileGain);
  std::erase_if(admitted, [&](const LibraryOption* option) { return speed(option) > good_enough; });
  return *std::ranges::min(admitted, {}, &LibraryOption::library_bytes);
}

std::string describe_options(const std::vector<LibraryOption>& options, const LibraryOption& chosen) {
  std::string text = "--cudnn    steps' time   libraries";
  for (const CudnnSet set : {CudnnSet::None, CudnnSet::Jit, CudnnSet::Full}) {
    const LibraryOption& option = chosen.set == set ? chosen : choose_libraries(options, set);
    const std::string note = option.set != set    ? fmt::format("  (gains nothing over {})", name_of(option.set))
                             : &option == &chosen ? "  chosen"
                                                  : "";
    text += fmt::format("\n{:<7} {:>11.1f} us {:>11}{}", name_of(set), option.selection.time_us,
                        format_bytes(option.library_bytes), note);
  }
  return text;
}

}  // namespace smelt
