#include "compiler/plan/slow_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "compiler/backends/native/fallback.h"
#include "compiler/ir/origins.h"

namespace smelt {
namespace {

constexpr size_t kMostListed = 3;

bool is_slow(const Step& step) {
  return std::holds_alternative<Launches>(step.code) && !step.uses_tensor_cores() && !step.task.is_chain() &&
         native::is_heavy(step.task);
}

}  // namespace

std::string describe_slow_steps(const std::vector<Variant>& variants) {
  std::map<std::string, std::vector<const Step*>> by_reason;
  size_t count = 0;
  for (const Variant& variant : variants) {
    const Program& program = variant.program;
    for (const Step& step : program.steps) {
      const auto reason =
          is_slow(step) ? native::why_fallback(step.task, program.target, program.precision) : std::nullopt;
      if (!reason) continue;
      by_reason[*reason].push_back(&step);
      ++count;
    }
  }
  if (count == 0) return "";
  std::string text = fmt::format("warning: {} on a slow fallback kernel, without tensor cores",
                                 count == 1 ? "1 heavy step runs" : fmt::format("{} heavy steps run", count));
  for (auto& [reason, steps] : by_reason) {
    std::ranges::stable_sort(steps, std::greater(), [](const Step* step) { return step->task.flops(); });
    text += fmt::format("\nbecause {}:", reason);
    for (size_t i = 0; i < std::min(steps.size(), kMostListed); ++i)
      text += fmt::format("\n  {}, from {}", steps[i]->task.summary(), describe(steps[i]->task.anchor().origins));
    if (steps.size() > kMostListed) text += fmt::format("\n  and {} more", steps.size() - kMostListed);
  }
  return text;
}

}  // namespace smelt
