#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/program/task.h"

namespace smelt {

/// Nodes of a laid-out graph that could run as one step. They form a tree: each but the last is read only by another
/// of the group, so only the last one's results are stored.
struct Group {
  std::vector<int> nodes;  ///< Ascending.
  Task task;
  std::vector<ValueId> operands;  ///< The graph's value for each of the task's operands.
  std::vector<Origin> origins;
  /// The groups of the *base cover* hold each node that must run exactly once, and each has a plain kernel. They are
  /// never pruned, so a cover exists whichever other groups and candidates are left out.
  bool is_base = false;
};

/// The groups that are worth asking the backends about. They overlap, and the base cover is among them.
///
/// A node that is no Map may take the Map after it as its epilogue, and the Maps before it as prologues. Smaller groups
/// are proposed too where cuDNN might take those and decline the larger.
std::vector<Group> propose_groups(const Graph& graph, bool allow_tf32);

/// Drops the groups that are `unwanted`, but for those of the base cover, and gives them back.
std::vector<Group> prune_groups(std::vector<Group>& groups, const std::function<bool(const Group&)>& unwanted);

/// Whether a node needs a step: it is not free, and has a result that is not empty.
bool must_run(const Graph& graph, const Node& node);

/// The nodes outside a group whose only result is read by the group alone. Only these could have been part of it.
std::vector<int> private_producers(const Graph& graph, const Uses& uses, const std::vector<int>& nodes);

/// The cheapest groups that hold each node exactly once, as ascending positions of their last nodes in the graph. This
/// is exact: it is tree covering by dynamic programming, as in instruction selection.
std::vector<int> cheapest_cover(const Graph& graph, const std::vector<Group>& groups, const std::vector<double>& costs);

}  // namespace smelt
