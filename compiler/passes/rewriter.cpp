#include "compiler/passes/rewriter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/origins.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/tape.h"
#include "compiler/support/error.h"

namespace smelt {

Graph Rewriter::run(Graph graph, const Visit& visit) {
  Rewriter rewriter(std::move(graph));
  Graph& result = rewriter.graph_;
  std::vector<ValueId> replacement(result.values.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  for (Node& node : std::exchange(result.nodes, {})) {
    rewriter.original_inputs_ = node.inputs;
    for (ValueId& input : node.inputs) input = replacement[input];
    result.current_origins = node.origins;
    const std::vector<ValueId> replacements = working_on(node.origins, [&] { return visit(rewriter, node); });
    for (size_t i = 0; i < replacements.size(); ++i) {
      const ValueId old = node.outputs.at(i);
      SMELT_CHECK(result[replacements[i]].shape == result[old].shape);
      if (result[replacements[i]].name.empty()) result[replacements[i]].name = result[old].name;
      replacement[old] = replacements[i];
    }
    if (replacements.empty()) result.nodes.push_back(std::move(node));
  }
  for (Port& port : result.outputs) port.value = replacement[port.value];
  return prune(std::move(result));
}

const Node* Rewriter::producer(ValueId value) {
  producers_.resize(graph_.values.size(), Uses::kNone);
  for (; indexed_nodes_ < graph_.nodes.size(); ++indexed_nodes_) {
    for (const ValueId output : graph_.nodes[indexed_nodes_].outputs) producers_[output] = indexed_nodes_;
  }
  return producers_[value] == Uses::kNone ? nullptr : &graph_.nodes[producers_[value]];
}

ValueId fold_now(Graph& graph, ValueId value) {
  const Node& node = graph.nodes.back();
  SMELT_CHECK(node.output() == value);
  std::vector<Tensor> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(graph[input].constant.value());
  set_constant(graph, value, record_results(graph, node, reference::evaluate(graph, node, inputs)).front(),
               node.inputs);
  graph.nodes.pop_back();
  return value;
}

ValueId fold_if_constant(Graph& graph, ValueId value) {
  return are_constant(graph, graph.nodes.back().inputs) ? fold_now(graph, value) : value;
}

void split_columns(Graph& graph, ValueId whole, const std::vector<ValueId>& parts) {
  graph.current_origins.clear();
  int64_t first = 0;
  for (const ValueId part : parts) {
    MapBuilder map(graph, graph[part].shape);
    Index index = map.coords();
    index.back() = index.back() + first;
    graph.nodes.push_back(map.make_node(map.read(whole, index), part));
    first += graph[part].shape.back();
  }
}

ValueId join_columns(Graph& graph, const std::vector<ValueId>& parts) {
  return fold_now(graph, graph.add(Concat{graph[parts[0]].rank() - 1}, parts));
}

bool are_constant(const Graph& graph, std::span<const ValueId> values) {
  return std::ranges::all_of(values, [&](ValueId id) { return graph[id].constant.has_value(); });
}

bool has_constant_weights(const Graph& graph, const Node& node) {
  return are_constant(graph, std::span(node.inputs).subspan(1));
}

}  // namespace smelt
