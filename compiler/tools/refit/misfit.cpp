#include "compiler/tools/refit/misfit.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/support/cure.h"
#include "compiler/support/text.h"

namespace smelt {

std::string describe_step(const Compiled::Step& step, size_t index) {
  const std::string origin = step.origins.empty() ? "" : fmt::format(", from node {}", quote(step.origins[0].name));
  return fmt::format("step {} ({}{})", index, step.summary, origin);
}

std::optional<std::string> describe_step_of(const Compiled& compiled, const std::string& node) {
  for (const Compiled::Variant& variant : compiled.variants) {
    for (size_t index = 0; index < variant.steps.size(); ++index) {
      if (std::ranges::count(variant.steps[index].origins, node, &Origin::name) > 0)
        return describe_step(variant.steps[index], index);
    }
  }
  return std::nullopt;
}

void refuse_misfit(const Compiled& compiled, const std::string& cause,
                   const std::map<std::string, std::string>& changed, const std::string& way_out) {
  constexpr size_t kMostListed = 8;
  std::vector<std::string> lines{fmt::format("this model does not fit the compiled {}: {}", compiled.name, cause)};
  std::vector<std::string> flags;
  for (const auto& [name, now] : changed) {
    flags.insert(flags.end(), {"--trainable", name});
    if (lines.size() > kMostListed) continue;
    lines.push_back(
        fmt::format("the number {} was {}, and is now {}", quote(name), compiled.notes.literals.at(name), now));
  }
  if (!flags.empty()) {
    lines.push_back("such numbers are part of the code; to keep them among the weights, compile once more with " +
                    shell_command(flags));
  } else if (!way_out.empty()) {
    lines.push_back(way_out);
  } else {
    lines.emplace_back("refit replaces weights and nothing else; for any other change, compile this model");
  }
  throw InputError("{}", join(lines, "\n"));
}

}  // namespace smelt
