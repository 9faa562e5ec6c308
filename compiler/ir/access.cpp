#include "compiler/ir/access.h"

#include <algorithm>

namespace smelt {

std::optional<StridedAccess> strided_access(const Expr& expr, const Shape& domain, const Instr& load,
                                            const Dims& source_strides) {
  ExprBuilder builder(domain);
  // Other loads stand in as opaque numbers: an index that depends on one is not strided anyway.
  int64_t opaque_count = 0;
  Expr before{{expr.code.data(), &load}};
  std::vector<DType> load_types;
  for (const Instr& instr : before.code) {
    if (instr.op == Op::Load) load_types.push_back(instr.type);
  }
  const std::vector<Scalar> values = builder.splice(before, builder.coords(), [&](int64_t, const Index&) {
    const DType type = load_types[opaque_count];
    return builder.load(opaque_count++, type, {}, {});
  });
  Index index;
  for (const int arg : load.args) index.push_back(values[arg]);

  const Instr address = builder.flatten(index, source_strides).instr();
  StridedAccess access{Dims(domain.size())};
  if (address.op == Op::Coord) {
    access.strides[address.integer] = 1;
    return access;
  }
  if (address.op != Op::Constant && address.op != Op::Affine) return std::nullopt;
  access.offset = address.integer;
  for (size_t i = 0; i < address.args.size(); ++i) {
    const Instr& term = builder.instr(address.args[i]);
    if (term.op != Op::Coord) return std::nullopt;
    access.strides[term.integer] = address.factors[i];
  }
  return access;
}

std::optional<Dims> one_to_one_strides(const Graph& graph, const Node& map, ValueId source) {
  const Shape& domain = graph[map.output()].shape;
  const std::vector<const Instr*> loads = loads_of(map, source);
  if (loads.size() != 1 || graph[source].size() != element_count(domain)) return std::nullopt;
  const auto access = strided_access(map.as<Map>()->expr, domain, *loads[0], row_major_strides(graph[source].shape));
  if (!access || access->offset != 0) return std::nullopt;
  const Dims dense = dense_strides(domain, order_of(access->strides));
  return same_addressing(domain, dense, access->strides) ? std::optional(dense) : std::nullopt;
}

Index position_at(ExprBuilder& builder, const Index& index, const Shape& source, const Shape& domain,
                  const Dims& strides) {
  const Scalar element = builder.flatten(index, row_major_strides(source));
  Index position;
  for (size_t axis = 0; axis < domain.size(); ++axis)
    position.push_back(builder.remainder(builder.quotient(element, strides[axis]), domain[axis]));
  return position;
}

bool reads_same_position(const Expr& expr, const Shape& domain, const Instr& load, const Shape& source) {
  if (source != domain) return false;
  for (size_t axis = 0; axis < domain.size(); ++axis) {
    const Instr& index = expr[load.args[axis]];
    if (domain[axis] > 1 && (index.op != Op::Coord || index.integer != static_cast<int64_t>(axis))) return false;
  }
  return true;
}

std::vector<const Instr*> loads_of(const Node& map, ValueId value) {
  std::vector<const Instr*> loads;
  for (const Instr& instr : map.as<Map>()->expr.code) {
    if (instr.op == Op::Load && map.inputs[instr.integer] == value) loads.push_back(&instr);
  }
  return loads;
}

bool reads_elementwise(const Graph& graph, const Node& map, ValueId value) {
  const std::vector<const Instr*> loads = loads_of(map, value);
  return !loads.empty() && std::ranges::all_of(loads, [&](const Instr* load) {
    return reads_same_position(map.as<Map>()->expr, graph[map.output()].shape, *load, graph[value].shape);
  });
}

std::optional<ValueId> sole_variable(const Graph& graph, const Node& map) {
  const auto is_variable = [&](ValueId id) { return !graph[id].constant; };
  if (!map.is<Map>() || std::ranges::count_if(map.inputs, is_variable) != 1) return std::nullopt;
  return *std::ranges::find_if(map.inputs, is_variable);
}

bool uses_axis(const Expr& expr, int64_t axis) {
  return std::ranges::any_of(expr.code,
                             [&](const Instr& instr) { return instr.op == Op::Coord && instr.integer == axis; });
}

bool is_movement(const Node& node) {
  const Map* map = node.as<Map>();
  return map != nullptr && map->expr.result().op == Op::Load &&
         std::ranges::count(map->expr.code, Op::Load, &Instr::op) == 1 && !map->expr.contains(Op::CheckIndex);
}

Index moved_from(ExprBuilder& builder, const Node& movement, const Index& position) {
  Index index;
  builder.splice(movement.as<Map>()->expr, position, [&](int64_t /*input*/, const Index& at) {
    index = at;
    return builder.integer(0, movement.as<Map>()->expr.result().type);
  });
  return index;
}

bool is_copy(const Graph& graph, const Node& node) {
  return is_movement(node) && reads_elementwise(graph, node, node.inputs[0]);
}

std::vector<bool> depends_on_inputs(const Graph& graph) {
  std::vector<bool> varies(graph.values.size());
  for (const Port& port : graph.inputs) varies[port.value] = true;
  for (const Node& node : graph.nodes) {
    const bool reads_one = std::ranges::any_of(node.inputs, [&](ValueId id) { return varies[id]; });
    for (const ValueId id : node.outputs) varies[id] = reads_one;
  }
  return varies;
}

bool is_free(const Node& node) {
  return node.is<Concat>() || (node.is<Map>() && (node.as<Map>()->is_view || node.as<Map>()->is_placed));
}

}  // namespace smelt
