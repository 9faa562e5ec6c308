#include "compiler/backends/native/native.h"

#include <algorithm>

#include "compiler/backends/native/family.h"
#include "compiler/support/error.h"
#include "compiler/support/hash.h"
#include "compiler/templates/embedded.h"

namespace smelt::native {
namespace {

const Family* const kFamilies[] = {&kGemm,      &kFold, &kRows, &kFlash,  &kAttention,
                                   &kRecurrent, &kScan, &kTopK, &kScatter};

const std::string& headers_version() {
  static const std::string version = [] {
    std::string text;
    for (const auto& [path, contents] : embedded_files()) {
      if (path.starts_with("templates/kernels/") && path.ends_with(".cuh")) text += contents;
    }
    return fingerprint(text);
  }();
  return version;
}

}  // namespace

Candidate plain_candidate() { return {BackendId::Native, "plain"}; }

std::vector<Candidate> offer(const Task& task, int sm) {
  std::vector<Candidate> candidates;
  for (const Family* family : kFamilies) {
    for (Knobs& knobs : family->offer(task, sm)) {
      Candidate candidate{BackendId::Native, family->name, std::move(knobs)};
      if (std::ranges::find(candidates, candidate) == candidates.end()) candidates.push_back(std::move(candidate));
    }
  }
  candidates.push_back(plain_candidate());
  // A guess is never checked on a GPU, so it must be one that the CPU can check.
  const auto guess =
      std::ranges::find_if(candidates, [](const Candidate& candidate) { return !candidate.knobs.contains("split"); });
  std::rotate(candidates.begin(), guess, guess + 1);
  return candidates;
}

Kernel generate(const Task& task, const Candidate& candidate) {
  for (const Family* family : kFamilies) {
    if (candidate == plain_candidate() ? family->is_plain_for(task) : candidate.engine == family->name) {
      return family->generate(task, candidate.knobs);
    }
  }
  throw InternalError("there is no kernel {} for {}", candidate.describe(), task.summary());
}

std::string source_version(const Task& task, int sm) {
  std::string text = headers_version();
  for (const Candidate& candidate : offer(task, sm))
    text += candidate.describe() + generate(task, candidate).code.source;
  return fingerprint(text).substr(0, 16);
}

}  // namespace smelt::native
