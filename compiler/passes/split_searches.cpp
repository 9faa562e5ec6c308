#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

constexpr int64_t kLongestRow = 16384;
constexpr int64_t kPart = 1024;
/// With more rows than this, a block for each occupies the GPU.
constexpr int64_t kFewRows = 128;

ValueId search_in_parts(Graph& graph, ValueId x, Combiner combiner, int64_t axis) {
  const DType type = graph[x].type;
  Shape shape = graph[x].shape;
  shape[axis] = ceil_div(shape[axis], kPart);
  const auto with_place = [&](Index index, Scalar place) {
    index.insert(index.begin() + axis + 1, place);
    return index;
  };

  // Past the end the last element repeats, and a repetition never wins.
  Shape parted = shape;
  parted.insert(parted.begin() + axis + 1, kPart);
  MapBuilder parts(graph, parted);
  Index source = parts.coords();
  source[axis] = source[axis] * kPart + source[axis + 1];
  source.erase(source.begin() + axis + 1);
  const ValueId places = graph.add(Reduce{combiner, {axis + 1}}, {parts.add(parts.read(x, source), type)});
  const auto winner_of = [&](MapBuilder& map, const Index& part) {
    return part[axis] * kPart + clamp(map.read(places, with_place(part, map.integer(0))), 0, kPart - 1);
  };

  MapBuilder winners(graph, shape);
  source = winners.coords();
  source[axis] = winner_of(winners, source);
  const ValueId best = graph.add(Reduce{combiner, {axis}}, {winners.add(winners.read(x, source), type)});

  MapBuilder result(graph, graph[best].shape);
  Index part = result.coords();
  part[axis] = clamp(result.read(best), 0, shape[axis] - 1);
  return result.add(winner_of(result, part), DType::I64);
}

}  // namespace

Graph split_searches(Graph graph) {
  return Rewriter::run(std::move(graph), [](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    const Reduce* op = node.as<Reduce>();
    if (op == nullptr || !gives_position(op->combiner) || op->axes.size() != 1 ||
        current[node.inputs[0]].shape[op->axes[0]] <= kLongestRow || current[node.output()].size() > kFewRows) {
      return {};
    }
    return {search_in_parts(current, node.inputs[0], op->combiner, op->axes[0])};
  });
}

}  // namespace smelt
