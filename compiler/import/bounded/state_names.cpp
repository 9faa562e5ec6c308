#include "compiler/import/bounded/state_names.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/import/node_context.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

/// What the `*` of a pattern stands for in a name that matches it.
std::optional<std::string> match(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name ? std::optional("") : std::nullopt;
  if (name.size() + 1 < pattern.size() || !name.starts_with(pattern.substr(0, star)) ||
      !name.ends_with(pattern.substr(star + 1))) {
    return std::nullopt;
  }
  return std::string(name.substr(star, name.size() + 1 - pattern.size()));
}

std::string some_names(const std::vector<DeclaredPort>& ports) {
  constexpr size_t kMostNames = 6;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ports.size(), kMostNames); ++i) names.push_back(quote(ports[i].name));
  return join(names, ", ") + (ports.size() > kMostNames ? fmt::format(" and {} more", ports.size() - kMostNames) : "");
}

}  // namespace

std::map<std::string, std::string> match_states(const std::vector<DeclaredPort>& inputs,
                                                const std::vector<DeclaredPort>& outputs,
                                                const ImportOptions& options) {
  std::map<std::string, std::string> states;
  std::set<std::string> taken;
  for (const auto& [before, after] : options.states) {
    bool has_input = false;
    bool has_output = after.empty();
    for (const DeclaredPort& input : inputs) {
      const std::optional<std::string> part = match(before, input.name);
      if (!part || options.constants.contains(input.name)) continue;
      std::string next = replace_all(after, "*", *part);
      if (std::ranges::count(outputs, next, &DeclaredPort::name) == 0) next.clear();
      require(states.emplace(input.name, next).second, "--state names the input {} twice", quote(input.name));
      require(next.empty() || taken.insert(next).second, "--state names the output {} twice", quote(next));
      has_input = true;
      has_output = has_output || !next.empty();
    }
    require(has_input, "--state {} matches no input\nthe model takes {}", quote(before), some_names(inputs));
    require(has_output, "--state {} matches no output for those inputs\nthe model gives {}", quote(after),
            some_names(outputs));
  }
  return states;
}

}  // namespace smelt::importer
