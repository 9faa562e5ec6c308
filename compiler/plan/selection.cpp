#include "compiler/plan/selection.h"

#include <algorithm>
#include <cmath>

#include "compiler/backends/native/fallback.h"
#include "compiler/backends/native/native.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/precise_values.h"
#include "compiler/passes/split/split.h"
#include "compiler/plan/lower/chains.h"

namespace smelt {
namespace {

/// More than any measured step takes, so that among guesses the fewest steps win. But a heavy product is worth the
/// copies of its operands that let a tiled kernel run it.
double untimed_cost(const Task& task, const Candidate& guess) {
  constexpr double kStep = 1e9;
  return native::is_untiled(guess) && native::is_heavy(task) ? 4 * kStep : kStep;
}

bool is_allowed(const Measurement& measurement, const Allowance& allowance) {
  return measurement.rejection.empty() && (measurement.deterministic || !allowance.deterministic) &&
         std::ranges::all_of(measurement.libraries,
                             [&](const std::string& name) { return allowance.libraries.contains(name); });
}

/// A node that is still oversized runs with all that can be fused into it. Any smaller group would store one more
/// tensor of gigabytes, and take long to tune.
std::vector<Group> groups_worth_measuring(const Graph& graph, bool allow_tf32) {
  std::vector<Group> groups = propose_groups(graph, allow_tf32);
  std::vector<size_t> least_size(graph.nodes.size());
  for (const Group& group : groups) {
    const auto oversized = [&](int node) { return is_oversized(graph, graph.nodes[node]); };
    if (std::ranges::none_of(group.nodes, oversized)) continue;
    for (const int node : group.nodes) least_size[node] = std::max(least_size[node], group.nodes.size());
  }
  prune_groups(groups, [&](const Group& group) {
    return std::ranges::any_of(group.nodes, [&](int node) { return group.nodes.size() < least_size[node]; });
  });
  return groups;
}

/// Takes out, by their nodes, the groups that are a contraction without its epilogue or that epilogue alone. They are
/// of use only where cuDNN might run the first.
std::map<int, Group> take_halves(const Graph& graph, std::vector<Group>& groups) {
  std::vector<bool> is_half_of_pair(graph.nodes.size());
  for (const Group& group : groups) {
    if (group.nodes.size() == 2 && is_contraction(graph.nodes[group.nodes[0]]) && graph.nodes[group.nodes[1]].is<Map>())
      is_half_of_pair[group.nodes[0]] = is_half_of_pair[group.nodes[1]] = true;
  }
  std::map<int, Group> halves;
  const auto is_half = [&](const Group& group) { return group.nodes.size() == 1 && is_half_of_pair[group.nodes[0]]; };
  for (Group& half : prune_groups(groups, is_half)) halves.emplace(half.nodes[0], std::move(half));
  return halves;
}

}  // namespace

MeasuredGraph guess_graph(Graph graph, std::optional<GpuModel> chains_for) {
  MeasuredGraph guessed{std::move(graph)};
  guessed.groups = chains_for ? groups_to_measure(guessed.graph, false, {}, *chains_for)
                              : groups_worth_measuring(guessed.graph, false);
  for (const Group& group : guessed.groups) {
    Measurement guess{.overwritable = group.task.overwritable_inputs()};
    // Generating a kernel is slow, and the common operations can always do without a workspace.
    if (const Node& anchor = group.task.anchor(); !anchor.is<Map>() && !takes_epilogue(anchor)) {
      guess.workspace_bytes = native::plain_workspace_bytes(group.task);
    }
    guessed.measurements.push_back({std::move(guess)});
  }
  return guessed;
}

std::vector<Group> groups_to_measure(const Graph& graph, bool allow_tf32, const NodeFilter& keep_fp32,
                                     const GpuModel& gpu) {
  std::vector<Group> groups = groups_worth_measuring(graph, allow_tf32);
  const size_t first_chain = groups.size();
  add_chains(graph, groups, [&](const Task& task) { return native::fuses(task, gpu); });
  const std::vector<Precise> precise = find_precise_values(graph);
  const auto needs_resolution = [&](int node) {
    return is_contraction(graph.nodes[node]) && precise[graph.nodes[node].output()].resolution;
  };
  for (Group& group : groups) {
    if (keep_fp32.matches(group.origins) || std::ranges::any_of(group.nodes, needs_resolution))
      group.task.allow_tf32 = false;
  }
  // A chain may have had its kernel only by way of TF32.
  const auto has_lost_kernel = [&](const Group& chain) {
    return allow_tf32 && !chain.task.allow_tf32 && !native::fuses(chain.task, gpu);
  };
  groups.erase(std::remove_if(groups.begin() + static_cast<int64_t>(first_chain), groups.end(), has_lost_kernel),
               groups.end());
  return groups;
}

MeasuredGraph measure_graph(Graph graph, bool allow_tf32, TuningSession& session, const NodeFilter& keep_fp32) {
  MeasuredGraph measured{std::move(graph)};
  measured.groups = groups_to_measure(measured.graph, allow_tf32, keep_fp32, session.target().model);
  if (session.target().forced != CudnnSet::None)
    prune_groups(measured.groups, [](const Group& group) { return group.task.is_chain(); });
  const auto measure = [&](const std::vector<Group>& groups) {
    std::vector<const Task*> tasks;
    for (const Group& group : groups) tasks.push_back(&group.task);
    std::ranges::move(session.measure(tasks), std::back_inserter(measured.measurements));
  };
  std::map<int, Group> halves = take_halves(measured.graph, measured.groups);
  measure(measured.groups);

  const std::vector<Precise> precise = find_precise_values(measured.graph);
  const Uses uses(measured.graph);
  std::set<int> wanted_nodes;  // A Map can be in two pairs, such as those of two products that it adds.
  for (size_t index = 0; index < measured.groups.size(); ++index) {
    const Group& whole = measured.groups[index];
    if (whole.nodes.size() != 2 || !halves.contains(whole.nodes[0]) || !halves.contains(whole.nodes[1]) ||
        !session.asks_cudnn(halves.at(whole.nodes[0]).task, measured.measurements[index])) {
      continue;
    }
    // Stored by itself, what is added to a residual stream might overflow, and scores would lose bits that count.
    const DType product = measured.graph[measured.graph.nodes[whole.nodes[0]].output()].type;
    const ValueId result = whole.operands[whole.task.input_count()];
    const int reader = uses.sole_consumer(result);
    const bool are_scores = reader != Uses::kNone && measured.graph.nodes[reader].is<Softmax>();
    if ((precise[result].headroom && product == DType::F16) || (are_scores && product != measured.graph[result].type))
      continue;
    wanted_nodes.insert(whole.nodes.begin(), whole.nodes.end());
  }
  std::vector<Group> wanted;
  for (const int node : wanted_nodes) wanted.push_back(std::move(halves.at(node)));
  measure(wanted);
  std::ranges::move(wanted, std::back_inserter(measured.groups));
  return measured;
}

Selection select_fastest(const MeasuredGraph& measured, const Allowance& allowance) {
  std::vector<double> costs(measured.groups.size(), HUGE_VAL);
  std::vector<int> best(measured.groups.size());
  for (int group = 0; group < std::ssize(measured.groups); ++group) {
    double least = HUGE_VAL;
    for (int index = 0; index < std::ssize(measured.measurements[group]); ++index) {
      const Measurement& measurement = measured.measurements[group][index];
      if (!is_allowed(measurement, allowance)) continue;
      const double cost = (measurement.time_us > 0 ? measurement.time_us
                                                   : untimed_cost(measured.groups[group].task, measurement.candidate)) +
                          (allowance.penalty ? allowance.penalty(group, measurement) : 0);
      const double expected = cost - (measurement.time_us > 0 ? native::head_start_us(measurement.candidate) : 0);
      if (expected < least) std::tie(least, costs[group], best[group]) = std::tuple(expected, cost, index);
    }
  }
  Selection selection;
  for (const int group : cheapest_cover(measured.graph, measured.groups, costs)) {
    const Measurement& measurement = measured.measurements[group][best[group]];
    selection.choices.push_back({group, best[group]});
    selection.time_us += measurement.time_us;
    selection.untimed_steps += measurement.time_us > 0 ? 0 : 1;
    selection.libraries.insert(measurement.libraries.begin(), measurement.libraries.end());
  }
  return selection;
}

}  // namespace smelt
