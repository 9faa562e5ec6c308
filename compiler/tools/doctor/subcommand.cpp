#include "compiler/tools/doctor/doctor.h"

#include <fmt/format.h>

#include <memory>

#include "compiler/support/text.h"
#include "compiler/tools/common/target_flag.h"
#include "compiler/tools/smelt/subcommand.h"

namespace smelt {
namespace {

int print_findings(const doctor::Job& job) {
  constexpr std::string_view kLevels[] = {"ok", "absent", "warning", "PROBLEM"};
  constexpr size_t kLevelWidth = 9;
  constexpr size_t kSubjectWidth = 15;
  int problems = 0;
  for (const doctor::Finding& finding : doctor::examine(job)) {
    fmt::print("{:{}}{:{}}{}\n", kLevels[static_cast<size_t>(finding.level)], kLevelWidth, finding.subject,
               kSubjectWidth, replace_all(finding.text, "\n", "\n" + std::string(kLevelWidth + kSubjectWidth, ' ')));
    problems += finding.level == doctor::Finding::Level::Problem ? 1 : 0;
  }
  fmt::print("{}\n", problems == 0 ? "no problem found" : fmt::format("{} problem(s) found", problems));
  return problems == 0 ? kDone : kBadEnvironment;
}

Action declare(Flags& flags) {
  const auto job = std::make_shared<doctor::Job>(doctor::Job{.lists_all = true});
  flags.option(
      "--target", "sm_NN", [job](const std::string& text) { job->sm = parse_target(text); },
      "The GPU architecture to check for; default: that of the GPU present");
  flags.option("--cudnn-root", "DIR", job->cudnn_root, "Where cuDNN is; also CUDNN_ROOT");
  return [job] { return print_findings(*job); };
}

const Subcommand kDoctor({"doctor", "Checks the driver, the toolkit, the host compiler and cuDNN against each other",
                          declare});

}  // namespace
}  // namespace smelt
