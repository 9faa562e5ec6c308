#include "compiler/passes/node_filter.h"

#include <fnmatch.h>

#include <algorithm>

#include "compiler/support/cure.h"
#include "compiler/support/text.h"

namespace smelt {

NodeFilter::NodeFilter(const std::vector<std::string>& lists, const Graph& graph) {
  for (const std::string& list : lists) {
    if (add_matches(list, graph)) continue;
    const std::vector<std::string> patterns = split_list(list);
    if (patterns.empty()) throw InputError("--keep-fp32 names no node");
    for (const std::string& pattern : patterns) {
      if (add_matches(pattern, graph)) continue;
      const std::string within = "*" + pattern + "*";
      throw InputError("--keep-fp32 {} matches no node that computes something\n{}", quote(pattern),
                       add_matches(within, graph)
                           ? "a pattern must match a whole name, as " + shell_command({within}) + " does"
                           : "give a node's name or its operator, with * and ? as wildcards");
    }
  }
}

bool NodeFilter::matches(const std::vector<Origin>& origins) const {
  return std::ranges::any_of(origins, [&](const Origin& origin) { return names_.contains(origin.name); });
}

bool NodeFilter::add_matches(const std::string& pattern, const Graph& graph) {
  const auto fits = [&](const std::string& text) {
    return text == pattern || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  };
  bool found = false;
  for (const Node& node : graph.nodes) {
    for (const Origin& origin : node.origins) {
      if (!fits(origin.name) && !fits(origin.op_type)) continue;
      names_.insert(origin.name);
      found = true;
    }
  }
  return found;
}

}  // namespace smelt
