#include "compiler/backends/native/native.h"

#include <fmt/format.h>

#include <algorithm>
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
const Family* const kFusingFamilies[] = {&kGemm, &kTma, &kPatch, &kBrick, &kExcite};
const Family* const kFamilies[] = {&kGemm,  &kTma,       &kPatch,     &kBrick, &kExcite, &kFold,   &kRows,
                                   &kFlash, &kAttention, &kRecurrent, &kScan,  &kTopK,   &kScatter};

/// All that decides what a kernel does, but for the headers that it includes.
std::string behaviour_of(const Kernel& kernel) {
  const KernelCode& code = kernel.code;
  return fmt::format("{}\n{}\n{}\n{} {} {} {} {} {}\n{}", code.source, code.tensor_map_source(),
                     join(code.headers, " "), code.blocks, code.threads, code.shared_bytes, code.cluster,
                     code.launches_early, kernel.workspace_bytes, kernel.task.signature());
}

}  // namespace

Candidate plain_candidate() { return {BackendId::Native, "plain"}; }

void keep_cheapest(std::vector<Knobs>& settings, size_t count, const std::function<double(const Knobs&)>& cost) {
  std::vector<std::pair<double, Knobs>> ranked;
  for (Knobs& knobs : settings) ranked.emplace_back(cost(knobs), std::move(knobs));
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Knobs>::first);
  const auto whole = std::ranges::find_if(ranked, [](const auto& entry) { return !entry.second.contains("split"); });
  if (whole != ranked.end() && count > 1) std::rotate(ranked.begin(), whole, whole + 1);
  settings.resize(std::min(settings.size(), count));
  for (size_t i = 0; i < settings.size(); ++i) settings[i] = std::move(ranked[i].second);
}

bool fuses(const Task& task, int sm) {
  return std::ranges::any_of(kFusingFamilies, [&](const Family* family) { return !family->offer(task, sm).empty(); });
}

std::vector<Candidate> offer(const Task& task, int sm) {
  std::vector<Candidate> candidates;
  for (const Family* family : task.is_chain() ? std::span<const Family* const>(kFusingFamilies) : kFamilies) {
    for (Knobs& knobs : working_on(task.anchor().origins, [&] { return family->offer(task, sm); })) {
      Candidate candidate{BackendId::Native, family->name, std::move(knobs)};
      if (std::ranges::find(candidates, candidate) == candidates.end()) candidates.push_back(std::move(candidate));
    }
  }
  if (!task.is_chain()) candidates.push_back(plain_candidate());
  // A guess is never timed, and a cluster may find no room on a part of a GPU, so one without comes first.
  const auto guess =
      std::ranges::find_if(candidates, [](const Candidate& candidate) { return !candidate.knobs.contains("split"); });
  if (guess != candidates.end()) std::rotate(candidates.begin(), guess, guess + 1);
  return candidates;
}

Kernel generate(const Task& task, const Candidate& candidate) {
  for (const Family* family : kFamilies) {
    if (candidate == plain_candidate() ? family->is_plain_for(task) : candidate.engine == family->name) {
      return working_on(task.anchor().origins, [&] { return family->generate(task, candidate.knobs); });
    }
  }
  throw InternalError("there is no kernel {} for {}", candidate.describe(), task.summary());
}

const std::string& edition() {
  static const std::string hash = [] {
    std::string text(version());
    for (const auto& [path, contents] : embedded_files()) {
      if (path.starts_with("templates/kernels/") && !path.ends_with(".inja")) text += contents;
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

std::string source_version(const Task& task, int sm) {
  std::vector<std::pair<Candidate, Kernel>> kernels;
  for (const Candidate& candidate : offer(task, sm)) kernels.emplace_back(candidate, generate(task, candidate));
  return version_of(kernels);
}

}  // namespace smelt::native
