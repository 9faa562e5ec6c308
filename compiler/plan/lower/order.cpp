#include <algorithm>
#include <numeric>

#include "compiler/plan/lower/lifetimes.h"

namespace smelt {
namespace {

struct Dataflow {
  std::vector<std::vector<int>> sources;  ///< For each step, the earlier ones that write a buffer which it reads.
  std::vector<int64_t> result_bytes;
};

Dataflow trace_dataflow(const Graph& graph, const std::vector<StepSketch>& steps) {
  Dataflow flow{std::vector<std::vector<int>>(steps.size()), std::vector<int64_t>(steps.size())};
  std::unordered_map<ValueId, std::vector<int>> writers;
  for (int step = 0; step < std::ssize(steps); ++step) {
    const Task& task = *steps[step].task;
    std::vector<int>& sources = flow.sources[step];
    for (size_t operand = 0; operand < task.operands.size(); ++operand) {
      if (task.operands[operand].kind == Operand::Kind::Weight) continue;
      std::vector<int>& so_far = writers[graph[(*steps[step].operands)[operand]].layout->storage];
      if (operand < task.input_count()) {
        sources.insert(sources.end(), so_far.begin(), so_far.end());
      } else {
        so_far.push_back(step);
        if (task.operands[operand].kind == Operand::Kind::Arena)
          flow.result_bytes[step] += task.operand_value(operand).byte_size();
      }
    }
    std::ranges::sort(sources);
    sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
  }
  return flow;
}

/// Puts first the source that needs the most beyond what it leaves behind. On a tree, that is Sethi and Ullman's order.
void put_hungriest_first(Dataflow& flow) {
  std::vector<int64_t> need(flow.sources.size());
  for (size_t step = 0; step < need.size(); ++step) {
    std::ranges::stable_sort(flow.sources[step], std::greater(),
                             [&](int source) { return need[source] - flow.result_bytes[source]; });
    int64_t held = 0;
    for (const int source : flow.sources[step]) {
      need[step] = std::max(need[step], held + need[source]);
      held += flow.result_bytes[source];
    }
    need[step] = std::max(need[step], held + flow.result_bytes[step]);
  }
}

/// Runs each step only when its result is called for, so that one branch is finished before the next begins.
std::vector<int> depth_first(const Dataflow& flow) {
  const int count = static_cast<int>(flow.sources.size());
  std::vector<bool> is_claimed(count);
  for (const std::vector<int>& sources : flow.sources) {
    for (const int source : sources) is_claimed[source] = true;
  }
  std::vector<bool> is_visited(count);
  std::vector<int> order;
  for (int last = 0; last < count; ++last) {
    if (is_claimed[last]) continue;
    std::vector<std::pair<int, size_t>> path{{last, 0}};
    while (!path.empty()) {
      auto& [step, next] = path.back();
      if (next == flow.sources[step].size()) {
        order.push_back(step);
        path.pop_back();
      } else if (const int source = flow.sources[step][next++]; !is_visited[source]) {
        is_visited[source] = true;
        path.emplace_back(source, 0);
      }
    }
  }
  return order;
}

}  // namespace

std::vector<int> order_for_memory(const Graph& graph, const std::vector<StepSketch>& steps) {
  std::vector<int> best(steps.size());
  std::iota(best.begin(), best.end(), 0);
  int64_t lowest = find_lifetimes(graph, steps).peak;
  const auto consider = [&](std::vector<int> order) {
    if (order == best) return;
    std::vector<StepSketch> ordered;
    for (const int step : order) ordered.push_back(steps[step]);
    const int64_t peak = find_lifetimes(graph, ordered).peak;
    if (peak < lowest) std::tie(lowest, best) = std::pair(peak, std::move(order));
  };
  Dataflow flow = trace_dataflow(graph, steps);
  consider(depth_first(flow));
  put_hungriest_first(flow);
  consider(depth_first(flow));
  return best;
}

}  // namespace smelt
