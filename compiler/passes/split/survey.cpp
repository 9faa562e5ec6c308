// Where to cut a graph, as far as that shows without a memory plan.

#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/split/split.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

constexpr double kLaunchMicroseconds = 3;
constexpr double kBytesPerMicrosecond = 1e6;
constexpr double kTermsPerMicrosecond = 2e8;
/// A contraction with no more terms per result than this is bound by memory on any kernel.
constexpr int64_t kFewTerms = 64;
constexpr int64_t kMostPieces = 1024;
/// How much slower a long stretch may be for its halos before only the oversized node is split.
constexpr double kMostOverhead = 1.25;

int64_t terms_per_result(const Graph& graph, const Node& node) {
  const Value& second = graph[node.inputs[1]];
  if (node.is<Conv>()) return second.size() / std::max<int64_t>(graph[node.output()].shape[1], 1);
  return second.shape.end()[-2] * (node.is<Attention>() ? 2 : 1);
}

bool needs_splitting(const Graph& graph, const Node& node, const SizeLimits& limits) {
  return is_oversized(graph, node, limits) && (node.is<Attention>() || terms_per_result(graph, node) > kFewTerms);
}

Cut cut_to_size(const Graph& graph, int first, int end, const SizeLimits& limits) {
  const int64_t batch = batch_of(graph, first, end);
  int64_t count = std::max<int64_t>(ceil_div(batch, limits.batch), 2);
  for (int index = first; index < end; ++index) {
    const Node& node = graph.nodes[index];
    if (!is_contraction(node)) continue;
    for (const ValueId id : {node.inputs[0], node.output()}) {
      count = std::max(count, ceil_div(graph[id].byte_size(), limits.piece_bytes));
    }
  }
  count = std::min(count, kMostPieces);
  return {first, end, std::min(count, batch), ceil_div(count, batch)};
}

int64_t count_to_split(const Graph& graph, int first, int end, const SizeLimits& limits) {
  return std::count_if(graph.nodes.begin() + first, graph.nodes.begin() + end,
                       [&](const Node& node) { return needs_splitting(graph, node, limits); });
}

/// Whether a cut divides all that it has to, at a fair price.
bool serves(const Graph& graph, const Cut& cut, const SizeLimits& limits) {
  const Graph split = split_graph(graph, {cut});
  const int after = static_cast<int>(graph.nodes.size()) - cut.end;
  const double launches = kLaunchMicroseconds * static_cast<double>(split.nodes.size());
  return count_to_split(split, cut.first, static_cast<int>(split.nodes.size()) - after, limits) == 0 &&
         estimate_time(split) <= kMostOverhead * estimate_time(graph) + launches;
}

}  // namespace

std::vector<Boundary> find_boundaries(const Graph& graph) {
  const Uses uses(graph);
  const int count = static_cast<int>(graph.nodes.size());
  std::vector<int64_t> byte_changes(count + 1);
  std::vector<bool> parts_an_epilogue(count + 1);
  for (int index = 0; index < count; ++index) {
    const Node& node = graph.nodes[index];
    for (const ValueId output : node.outputs) {
      if (uses.consumers(output).empty()) continue;
      byte_changes[index + 1] += graph[output].byte_size();
      byte_changes[uses.consumers(output).back() + 1] -= graph[output].byte_size();
    }
    parts_an_epilogue[index + 1] = takes_epilogue(node) && uses.sole_consumer(node.output()) == index + 1 &&
                                   graph.nodes[index + 1].is<Map>() &&
                                   reads_elementwise(graph, graph.nodes[index + 1], node.output());
  }
  std::vector<Boundary> boundaries;
  int64_t bytes = 0;
  for (int position = 0; position <= count; ++position) {
    bytes += byte_changes[position];
    if (!parts_an_epilogue[position]) boundaries.push_back({position, bytes});
  }
  return boundaries;
}

double estimate_time(const Graph& graph) {
  double time = 0;
  for (const Node& node : graph.nodes) {
    if (node.is<Concat>() || is_movement(node)) continue;
    const Value& result = graph[node.output()];
    time += static_cast<double>(result.byte_size()) / kBytesPerMicrosecond + (node.is<Map>() ? 0 : kLaunchMicroseconds);
    if (!is_contraction(node)) continue;
    time +=
        static_cast<double>(result.size()) * static_cast<double>(terms_per_result(graph, node)) / kTermsPerMicrosecond;
  }
  return time;
}

bool is_oversized(const Graph& graph, const Node& node, const SizeLimits& limits) {
  if (!is_contraction(node) || graph[node.output()].size() == 0) return false;
  const auto is_too_large = [&](ValueId id) {
    return !graph[id].constant && (graph[id].size() > limits.elements || graph[id].byte_size() > limits.bytes);
  };
  // Against shared weights, a MatMul's batch is only more rows.
  const Value& batched = graph[node.inputs[node.is<MatMul>() ? 1 : 0]];
  return is_too_large(node.output()) || std::ranges::any_of(node.inputs, is_too_large) ||
         (batched.rank() > 2 && batched.shape[0] > limits.batch);
}

Graph split_oversized(Graph graph, const SizeLimits& limits) {
  const std::vector<Boundary> boundaries = find_boundaries(graph);
  std::vector<Cut> cuts;
  auto earliest = boundaries.begin();
  for (auto start = boundaries.begin(); start + 1 != boundaries.end(); ++start) {
    if (count_to_split(graph, start->position, start[1].position, limits) == 0) continue;
    auto first = start;
    auto end = start + 1;
    while (first != earliest && first->bytes > limits.bytes) --first;
    while (end->bytes > limits.bytes) ++end;
    cuts.push_back(cut_to_size(graph, first->position, end->position, limits));
    if (!serves(graph, cuts.back(), limits)) {
      end = start + 1;
      cuts.back() = cut_to_size(graph, start->position, end->position, limits);
    }
    earliest = end;
    start = end - 1;
  }
  return split_graph(std::move(graph), cuts);
}

}  // namespace smelt
