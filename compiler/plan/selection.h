#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/passes/node_filter.h"
#include "compiler/plan/lower/groups.h"
#include "compiler/tune/session.h"

namespace smelt {

/// A laid-out graph, with all that is known about the ways to run it.
struct MeasuredGraph {
  Graph graph;
  std::vector<Group> groups;
  std::vector<std::vector<Measurement>> measurements;  ///< Per group.
};

/// A group with a node of `keep_fp32`, or with a product whose result must be precise, is never allowed TF32.
std::vector<Group> groups_to_measure(const Graph& graph, bool allow_tf32, const NodeFilter& keep_fp32,
                                     const GpuModel& gpu);

MeasuredGraph measure_graph(Graph graph, bool allow_tf32, TuningSession& session, const NodeFilter& keep_fp32 = {});

/// As if each group had just its plain kernel, untimed, which overwrites what it may. Chains count only if an
/// architecture is given.
MeasuredGraph guess_graph(Graph graph, std::optional<GpuModel> chains_for = {});

using Libraries = std::set<std::string>;

/// What a candidate may need.
struct Allowance {
  Libraries libraries;
  bool deterministic = false;
  /// If set, the microseconds to add to a candidate's time, such as for the memory that it takes.
  std::function<double(int group, const Measurement&)> penalty;
};

/// The groups that run, in order, and the candidate for each.
struct Selection {
  struct Choice {
    int group = 0;
    int measurement = 0;
  };

  std::vector<Choice> choices;
  double time_us = 0;
  int untimed_steps = 0;
  Libraries libraries;  ///< Those that it uses.
};

/// The fastest cover within an allowance. A candidate that was never timed is taken only where there is no other.
Selection select_fastest(const MeasuredGraph& measured, const Allowance& allowance);

}  // namespace smelt
