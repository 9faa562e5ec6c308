#include "compiler/plan/lower/chains.h"

#include <algorithm>
#include <set>

#include "compiler/ir/access.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/origins.h"
#include "compiler/plan/lower/extract.h"

namespace smelt {
namespace {

constexpr int kMostAnchors = 3;
constexpr size_t kMostNodes = 7;
/// Of all nodes together. It also keeps a Map with many producers from being tried with each.
constexpr size_t kMostInputs = 20;
/// The tuner's oracle stores every value of a chain, so larger ones would take more memory to tune than to run.
constexpr int64_t kLargestValue = int64_t{256} << 20;

using Nodes = std::vector<int>;

bool may_join(const Graph& graph, const Nodes& nodes) {
  const auto is_anchor = [&](int node) { return !graph.nodes[node].is<Map>(); };
  const auto suits = [&](int index) {
    const Node& node = graph.nodes[index];
    const auto is_small = [&](ValueId id) {
      return graph[id].size() > 0 && (graph[id].constant || graph[id].byte_size() <= kLargestValue);
    };
    return (node.is<Map>() || takes_epilogue(node)) && is_small(node.output()) && !graph[node.output()].is_measure &&
           std::ranges::all_of(node.inputs, is_small);
  };
  size_t inputs = 0;
  for (const int node : nodes) inputs += graph.nodes[node].inputs.size();
  return nodes.size() <= kMostNodes && inputs <= kMostInputs &&
         std::ranges::count_if(nodes, is_anchor) <= kMostAnchors && std::ranges::all_of(nodes, suits);
}

/// Whether a chain has a product, and does not stop just short of an epilogue.
bool is_worth_asking(const Graph& graph, const Uses& uses, const Nodes& nodes) {
  const Node& last = graph.nodes[nodes.back()];
  const int reader = uses.sole_consumer(last.output());
  if (!last.is<Map>() && reader != Uses::kNone && graph.nodes[reader].is<Map>() && !is_free(graph.nodes[reader]) &&
      reads_elementwise(graph, graph.nodes[reader], last.output())) {
    return false;
  }
  return std::ranges::any_of(nodes, [&](int node) { return is_contraction(graph.nodes[node]); });
}

}  // namespace

void add_chains(const Graph& graph, std::vector<Group>& groups, const std::function<bool(const Task&)>& has_kernel) {
  const Uses uses(graph);
  std::vector<std::set<Nodes>> ending_at(graph.nodes.size());
  for (const Group& group : groups) ending_at[group.nodes.back()].insert(group.nodes);
  const bool allow_tf32 = !groups.empty() && groups.front().task.allow_tf32;

  for (std::set<Nodes>& known : ending_at) {
    for (const Nodes& tail : std::set<Nodes>(known)) {
      for (const int child : private_producers(graph, uses, tail)) {
        for (const Nodes& head : ending_at[child]) {
          Nodes nodes;
          std::ranges::merge(head, tail, std::back_inserter(nodes));
          if (!may_join(graph, nodes) || !known.insert(nodes).second || !is_worth_asking(graph, uses, nodes)) continue;
          Group chain = extract_group(graph, uses, std::move(nodes), allow_tf32);
          if (working_on(chain.origins, [&] { return has_kernel(chain.task); })) groups.push_back(std::move(chain));
        }
      }
    }
  }
}

}  // namespace smelt
