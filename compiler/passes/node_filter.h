#pragma once

#include <set>

#include "compiler/ir/graph.h"

namespace smelt {

/// Some of a model's ONNX nodes, which it still knows once passes have fused them with others.
class NodeFilter {
 public:
  NodeFilter() = default;
  /// The nodes of an imported graph that --keep-fp32 names. Each of `lists` is a node's name, or patterns joined by
  /// commas. A pattern matches a whole name or operator, with the shell's wildcards. Throws InputError for one that
  /// matches nothing.
  NodeFilter(const std::vector<std::string>& lists, const Graph& graph);

  /// Whether any of a node's origins is among them.
  bool matches(const std::vector<Origin>& origins) const;

 private:
  bool add_matches(const std::string& pattern, const Graph& graph);

  std::set<std::string> names_;
};

}  // namespace smelt
