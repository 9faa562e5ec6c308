#include "compiler/passes/recognise/recogniser.h"

#include <algorithm>
#include <map>

#include "compiler/ir/tape.h"

namespace smelt {

Graph Recogniser::run(Graph graph, const Rule& rule) {
  graph = prune(std::move(graph));  // A dead reader would make a value look shared.
  const size_t value_count = graph.values.size();
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) {
    Recogniser recogniser(rewriter, value_count);
    const std::pair before(node.op.index(), node.inputs);
    rule(recogniser, node);
    if (before != std::pair(node.op.index(), node.inputs)) std::ranges::for_each(recogniser.numbers_, pin);
    return std::vector<ValueId>();
  });
}

bool Recogniser::is_private(ValueId value, size_t readers) const {
  const Uses& uses = rewriter_.uses();
  return value < original_value_count_ && !uses.is_output(value) && uses.consumers(value).size() <= readers;
}

void Recogniser::inherit_origins(ValueId first, const Node& last) {
  // The search stays among the nodes after `first`, and is capped so that the pass stays linear.
  constexpr size_t kMostVisited = 256;
  const Node* start = producer(first);
  std::map<ValueId, bool> follows{{first, true}};
  graph().current_origins.clear();
  const std::function<bool(const Node&)> visit = [&](const Node& node) {
    bool any = false;
    for (const ValueId input : node.inputs) {
      const Node* earlier = producer(input);
      const bool in_reach =
          earlier != nullptr && (start == nullptr || earlier > start) && follows.size() < kMostVisited;
      if (in_reach && follows.emplace(input, false).second) follows[input] = visit(*earlier);
      any = any || (follows.contains(input) && follows[input]);
    }
    if (any || &node == &last) merge_origins(graph().current_origins, node.origins);
    return any;
  };
  visit(last);
}

}  // namespace smelt
