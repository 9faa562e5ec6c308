#include <algorithm>
#include <map>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// The rows that pad an image to whole windows are normalised for nothing.
constexpr double kMostGrowth = 1.5;

/// The movement by which a Map reads `rows` into `source`, if it takes whole rows in an order that strides cannot give.
std::optional<ValueId> gather_alike(Graph& graph, const Node& reader, ValueId rows, ValueId source) {
  const Expr& expr = reader.as<Map>()->expr;
  const Shape domain = graph[reader.output()].shape;
  const Shape shape = graph[rows].shape;
  const std::vector<const Instr*> loads = loads_of(reader, rows);
  if (loads.size() != 1 || domain.empty() || domain.back() != shape.back() || expr.contains(Op::CheckIndex) ||
      static_cast<double>(element_count(domain)) > kMostGrowth * static_cast<double>(element_count(shape)) ||
      strided_access(expr, domain, *loads[0], row_major_strides(shape))) {
    return std::nullopt;
  }
  MapBuilder map(graph, domain);
  Index index;
  map.splice(expr, map.coords(), [&](int64_t input, const Index& at) {
    if (reader.inputs[input] == rows) index = at;
    return map.read(reader.inputs[input], at);
  });
  const int64_t last = std::ssize(domain) - 1;
  const auto varies_along_row = [&](Scalar part) { return uses_axis(map.finish(part), last); };
  if (index.back().id != map.coord(last).id || std::any_of(index.begin(), index.end() - 1, varies_along_row))
    return std::nullopt;
  return map.add(map.read(source, index), graph[source].type);
}

/// A Norm of the last axis, and the Map that scales its result, if it has one.
struct Normalised {
  Node norm;
  std::optional<Node> scaling;
};

ValueId read_normalised(Graph& graph, const Node& reader, ValueId rows, const Normalised& from, ValueId gathered) {
  Norm norm = *from.norm.as<Norm>();
  norm.axes = {graph[gathered].rank() - 1};
  graph.current_origins = from.norm.origins;
  const ValueId normalised = graph.add(norm, {gathered}, graph[from.norm.output()].type);

  if (from.scaling) merge_origins(graph.current_origins, from.scaling->origins);
  merge_origins(graph.current_origins, reader.origins);
  MapBuilder map(graph, graph[gathered].shape);
  const std::function<Scalar(const Node&, const Index&)> compute = [&](const Node& node, const Index& position) {
    const auto read = [&](int64_t input, const Index& index) {
      const ValueId id = node.inputs[input];
      if (id == from.norm.output()) return map.read(normalised);
      return id == rows ? compute(from.scaling.value(), index) : map.read(id, index);
    };
    return map.splice(node.as<Map>()->expr, position, read).back();
  };
  return map.add(compute(reader, map.coords()), graph[reader.output()].type);
}

}  // namespace

Graph gather_before_norms(Graph graph) {
  std::map<ValueId, Normalised> known;  // Those with one reader.
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    const bool has_one_reader = rewriter.uses().sole_consumer(node.output()) != Uses::kNone;
    if (node.is<Norm>() && has_one_reader && node.as<Norm>()->axes == Dims{current[node.output()].rank() - 1})
      known[node.output()] = {node};
    const std::optional<ValueId> rows = sole_variable(current, node);
    if (!rows || !known.contains(*rows)) return {};
    const Normalised& from = known.at(*rows);
    if (has_one_reader && !from.scaling && reads_elementwise(current, node, *rows))
      known[node.output()] = {from.norm, node};
    const std::optional<ValueId> gathered = gather_alike(current, node, *rows, from.norm.inputs[0]);
    if (!gathered) return {};
    return {read_normalised(current, node, *rows, from, *gathered)};
  });
}

}  // namespace smelt
