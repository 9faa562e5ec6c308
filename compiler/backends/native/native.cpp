#include "compiler/backends/native/native.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>

#include "compiler/backends/native/family.h"
#include "compiler/ir/origins.h"
#include "compiler/support/error.h"
#include "compiler/support/hash.h"
#include "compiler/support/templates/embedded.h"
#include "compiler/support/text.h"
#include "compiler/support/version.h"

namespace smelt::native {
namespace {

/// These take chains, and prologues that `propose_groups` leaves out.
const Family* const kFusingFamilies[] = {&kGemv, &kGemm, &kTma, &kPatch, &kBrick, &kExcite};
const Family* const kFamilies[] = {&kGemv, &kGemm,    &kTma,      &kPatch,   &kBrick,     &kExcite,    &kTranspose,
                                   &kFold, &kRows,    &kDecode,   &kFlash,   &kAttention, &kRecurrent, &kScan,
                                   &kTopK, &kScatter, &kSuppress, &kRegions, &kPlugin};

/// All that decides what a kernel does, but for the headers that it includes.
std::string behaviour_of(const Kernel& kernel) {
  std::string text = fmt::format("{}\n{}", kernel.workspace_bytes, kernel.task.signature());
  for (const KernelCode& code : kernel.launches) {
    text += fmt::format("\n{}\n{}\n{} {} {} {} {} {}", code.source, code.tensor_map_source(), code.header, code.blocks,
                        code.threads, code.shared_bytes, code.cluster, code.launches_early);
  }
  return text;
}

/// Calls `visit` with each candidate in the families' order and whether it uses clusters, until that gives true.
void each_offer(const Task& task, const GpuModel& gpu, const std::function<bool(Candidate, bool)>& visit) {
  for (const Family* family : task.is_chain() ? std::span<const Family* const>(kFusingFamilies) : kFamilies) {
    for (Setting& setting : working_on(task.anchor().origins, [&] { return family->offer(task, gpu); })) {
      if (visit({BackendId::Native, family->name, std::move(setting.knobs)}, setting.uses_clusters)) return;
    }
  }
  if (!task.is_chain()) visit(plain_candidate(), false);
}

}  // namespace

Candidate plain_candidate() { return {BackendId::Native, "plain"}; }

int64_t plain_workspace_bytes(const Task& task) { return generate(task, plain_candidate(), {}).workspace_bytes; }

Kernel followed_by(Kernel first, const Kernel& second) {
  SMELT_CHECK(first.workspace_bytes == second.workspace_bytes);
  first.launches.insert(first.launches.end(), second.launches.begin(), second.launches.end());
  return first;
}

std::vector<Setting> settings_of(std::vector<Knobs> knobs) {
  std::vector<Setting> settings;
  for (Knobs& each : knobs) settings.push_back({std::move(each)});
  return settings;
}

void keep_cheapest(std::vector<Setting>& settings, size_t count) {
  std::ranges::stable_sort(settings, {}, &Setting::cycles);
  const auto whole = std::ranges::find(settings, false, &Setting::uses_clusters);
  if (whole != settings.end() && count > 1) std::rotate(settings.begin(), whole, whole + 1);
  settings.resize(std::min(settings.size(), count));
}

double head_start_us(const Candidate& candidate) {
  for (const Family* family : kFamilies) {
    if (candidate.backend == BackendId::Native && candidate.engine == family->name && family->head_start_us != nullptr)
      return family->head_start_us(candidate.knobs);
  }
  return 0;
}

bool fuses(const Task& task, const GpuModel& gpu) {
  return std::ranges::any_of(kFusingFamilies, [&](const Family* family) { return !family->offer(task, gpu).empty(); });
}

std::vector<Candidate> offer(const Task& task, const GpuModel& gpu) {
  std::vector<Candidate> candidates;
  each_offer(task, gpu, [&](Candidate candidate, bool /*uses_clusters*/) {
    if (std::ranges::count(candidates, candidate) == 0) candidates.push_back(std::move(candidate));
    return false;
  });
  return candidates;
}

std::optional<Candidate> guess(const Task& task, const GpuModel& gpu) {
  std::optional<Candidate> found;
  each_offer(task, gpu, [&](Candidate candidate, bool uses_clusters) {
    if (!uses_clusters) found = std::move(candidate);
    return found.has_value();
  });
  return found;
}

Kernel generate(const Task& task, const Candidate& candidate, const GpuModel& gpu) {
  for (const Family* family : kFamilies) {
    if (candidate == plain_candidate() ? family->is_plain_for(task) : candidate.engine == family->name) {
      return working_on(task.anchor().origins, [&] { return family->generate(task, candidate.knobs, gpu); });
    }
  }
  throw InternalError("there is no kernel {} for {}", candidate.describe(), task.summary());
}

const std::string& edition() {
  static const std::string hash = [] {
    std::string text(version());
    for (const auto& [path, contents] : embedded_files()) {
      if (path.starts_with("kernels/") && path != "kernels/emulator.h") text += contents;
    }
    return fingerprint(text).substr(0, 8);
  }();
  return hash;
}

std::string version_of(const std::vector<std::pair<Candidate, Kernel>>& kernels) {
  std::string text;
  for (const auto& [candidate, kernel] : kernels) text += candidate.describe() + behaviour_of(kernel);
  return edition() + "-" + fingerprint(text).substr(0, 16);
}

std::string source_version(const Task& task, const GpuModel& gpu) {
  std::vector<std::pair<Candidate, Kernel>> kernels;
  for (const Candidate& candidate : offer(task, gpu)) kernels.emplace_back(candidate, generate(task, candidate, gpu));
  return version_of(kernels);
}

}  // namespace smelt::native
