#include <numeric>

#include "compiler/ir/map_builder.h"
#include "compiler/passes/recognise/attention.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// The most Maps that are looked through.
constexpr size_t kDeepest = 16;

/// The Loads by which an element of a value is reached through Maps that only move it, the value's own first.
std::vector<Scalar> trace(Rewriter& rewriter, MapBuilder& map, ValueId value, const Index& index) {
  const Graph& graph = rewriter.graph();
  std::vector<Scalar> loads{map.read(value, index)};
  while (loads.back().instr().op == Op::Load && loads.size() < kDeepest) {
    const Instr load = loads.back().instr();
    const Node* node = rewriter.producer(static_cast<ValueId>(load.integer));
    if (node == nullptr || !node->is<Map>() || node->inputs.size() != 1 ||
        node->as<Map>()->expr.result().op != Op::Load ||
        size_of(graph[node->inputs[0]].type) > size_of(graph[node->output()].type)) {
      break;
    }
    Index at;
    for (const int arg : load.args) at.push_back({&map, arg});
    loads.push_back(map.inline_map(*node, at));
  }
  return loads;
}

/// The most consecutive heads of a value that are provably equal.
int64_t repeats_of(Rewriter& rewriter, ValueId value) {
  MapBuilder map(rewriter.graph(), rewriter.graph()[value].shape);
  const int64_t heads = map.domain()[1];
  const Scalar own = trace(rewriter, map, value, map.coords()).back();
  for (int64_t group = heads; group > 1; --group) {
    if (heads % group != 0) continue;
    Index leader = map.coords();
    leader[1] = map.quotient(leader[1], group) * group;
    if (trace(rewriter, map, value, leader).back().id == own.id) return group;
  }
  return 1;
}

/// The first head of each group: the earliest value that is just that, or else a new Map.
ValueId first_heads(Rewriter& rewriter, ValueId value, int64_t group) {
  Graph& graph = rewriter.graph();
  Shape shape = graph[value].shape;
  shape[1] /= group;
  MapBuilder map(graph, shape);
  Index index = map.coords();
  index[1] = index[1] * group;
  const std::vector<Scalar> loads = trace(rewriter, map, value, index);
  for (auto load = loads.rbegin(); load != loads.rend(); ++load) {
    if (load->instr().op != Op::Load) continue;
    const auto source = static_cast<ValueId>(load->instr().integer);
    if (graph[source].shape == shape && map.read(source).id == load->id) return source;
  }
  return map.add(loads.back(), graph[value].type);
}

}  // namespace

Graph share_key_heads(Graph graph) {
  return Rewriter::run(std::move(graph), [](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    if (!node.is<Attention>() || rewriter.graph()[node.inputs[1]].size() == 0 ||
        rewriter.graph()[node.inputs[2]].size() == 0)
      return {};
    const int64_t group = std::gcd(repeats_of(rewriter, node.inputs[1]), repeats_of(rewriter, node.inputs[2]));
    if (group == 1 && !node.as<Attention>()->has_key_ranges) return {};
    for (const size_t input : {1, 2}) node.inputs[input] = first_heads(rewriter, node.inputs[input], group);
    return {};
  });
}

}  // namespace smelt
