#include "compiler/import/bounded/propagate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/import/helpers.h"

namespace smelt::importer {
namespace {

constexpr std::string_view kReadsAcross = "it works across a bounded axis in a way that is not supported";

double neutral_for(Combiner combiner) {
  if (combiner == Combiner::Max || combiner == Combiner::ArgMax) return -HUGE_VAL;
  if (combiner == Combiner::Min || combiner == Combiner::ArgMin) return HUGE_VAL;
  return combiner == Combiner::Product ? 1 : 0;
}

/// The axes of the domain that an index follows, other than through a Load.
void find_axes(const Expr& expr, int id, std::vector<bool>& seen, Dims& axes) {
  if (seen[id] || expr[id].op == Op::Load) return;
  seen[id] = true;
  if (expr[id].op == Op::Coord) axes.push_back(expr[id].integer);
  for (const int arg : expr[id].args) find_axes(expr, arg, seen, axes);
}

Index reduced(Index shape, const Dims& axes) {
  for (const int64_t axis : axes) shape[axis] = shape[axis].builder->integer(1);
  return shape;
}

}  // namespace

double sorts_last(DType type, bool largest_first) {
  return largest_first ? -HUGE_VAL : is_float(type) ? NAN : HUGE_VAL;
}

Scalar window_count(LengthSpace& space, const Window& window, size_t axis, Scalar length) {
  const Scalar room = length + (window.pads_begin[axis] + window.pads_end[axis] - window.reach(axis));
  space.require(room >= 0, "an input that is no shorter than its window");
  return space.quotient(room, window.strides[axis]) + 1;
}

ValueId true_mean(Graph& graph, Tracker& tracker, ValueId value, const Dims& axes) {
  const Index shape = tracker.shape_of(value);
  Index counted;
  for (const int64_t axis : axes) counted.push_back(shape[axis]);
  const ValueId sum = sum_over(graph, tracker.masked(value, shape, axes, 0), axes);
  MapBuilder map(graph, graph[tracker.declare(sum, reduced(shape, axes))].shape);
  const Scalar total = map.read(sum);
  const Scalar mean = total / cast(tracker.in(map, tracker.space.product(counted)), total.type());
  return tracker.declare(map.add(mean, total.type()), reduced(shape, axes));
}

template <typename Other>
Index Propagator::visit(const Other& /*other*/, Node& /*node*/) {
  throw InputError("{}", kReadsAcross);
}

void Propagator::append(Node node) {
  const auto is_bounded = [&](ValueId id) { return tracker_.is_bounded(id); };
  const auto is_derived = [&](ValueId id) { return tracker_.is_derived(id); };
  if (!is_derived(node.output()) && std::ranges::any_of(node.inputs, is_bounded)) {
    const Index shape = std::visit([&](const auto& op) { return visit(op, node); }, Operation(node.op));
    for (const ValueId output : node.outputs) tracker_.declare(output, shape);
  } else if (std::ranges::any_of(node.inputs, is_derived)) {
    for (const ValueId output : node.outputs) tracker_.declare(output, tracker_.shape_of(output));
  }
  if (node.is<Map>() && node.as<Map>()->expr.contains(Op::CheckIndex) && is_bounded(node.output()))
    spare_faults(graph_, node,
                 [&](MapBuilder& map) { return tracker_.is_within(map, tracker_.shape_of(node.output())); });
  graph_.nodes.push_back(std::move(node));
}

void spare_faults(Graph& graph, Node& node, const std::function<Scalar(MapBuilder&)>& matters) {
  // Each check gets its index through a Load from an input that the Map does not have.
  Expr hooked;
  std::vector<int> renumbered;
  for (Instr instr : node.as<Map>()->expr.code) {
    for (int& arg : instr.args) arg = renumbered[arg];
    if (instr.op == Op::CheckIndex) {
      hooked.code.push_back({.op = Op::Load, .args = instr.args, .integer = std::ssize(node.inputs)});
      instr.args[0] = static_cast<int>(hooked.code.size()) - 1;
    }
    renumbered.push_back(static_cast<int>(hooked.code.size()));
    hooked.code.push_back(std::move(instr));
  }
  MapBuilder map(graph, graph[node.output()].shape);
  const Scalar inside = matters(map);
  const auto read = [&](int64_t input, const Index& index) {
    return input < std::ssize(node.inputs) ? map.read(node.inputs[input], index) : select(inside, index[0], 0);
  };
  const Node spared = map.make_node(map.splice(hooked, map.coords(), read).back(), node.output());
  node.op = spared.op;
  node.inputs = spared.inputs;
}

Scalar Propagator::meet(std::optional<Scalar> so_far, Scalar length) {
  if (!so_far) return length;
  if (tracker_.licence.fits_tables &&
      LengthSpace::number(*so_far).has_value() != LengthSpace::number(length).has_value())
    return LengthSpace::number(length) ? *so_far : length;
  return space_.unify(*so_far, length);
}

Index Propagator::visit(const Map& map, Node& node) {
  const Shape domain = graph_[node.output()].shape;
  std::vector<std::optional<Scalar>> lengths(domain.size());
  for (const Instr& load : map.expr.code) {
    if (load.op != Op::Load) continue;
    const ValueId source = node.inputs[load.integer];
    for (int64_t axis = 0; axis < std::ssize(load.args); ++axis) {
      const Instr& index = map.expr[load.args[axis]];
      if (!tracker_.is_bounded(source, axis)) {
        std::vector<bool> seen(map.expr.code.size());
        Dims followed;
        find_axes(map.expr, load.args[axis], seen, followed);
        for (const int64_t each : followed) lengths[each] = meet(lengths[each], space_.integer(domain[each]));
      } else if (index.op == Op::Coord && domain[index.integer] == graph_[source].shape[axis]) {
        lengths[index.integer] = meet(lengths[index.integer], tracker_.length(source, axis));
      } else {
        require(tracker_.licence.indexes && index.op != Op::Coord, "{}", kReadsAcross);
      }
    }
  }
  Index shape;
  for (size_t axis = 0; axis < domain.size(); ++axis)
    shape.push_back(lengths[axis].value_or(space_.integer(domain[axis])));
  return shape;
}

Index Propagator::slide(const Window& window, bool transposed, Node& node, double fill) {
  const ValueId x = node.inputs[0];
  const Index input = tracker_.shape_of(x);
  Index shape = tracker_.shape_of(node.output());
  shape[0] = input[0];
  Dims hidden;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const auto place = static_cast<int64_t>(axis + 2);
    if (!tracker_.is_bounded(x, place)) continue;
    require(tracker_.licence.has_fixed_pads, "its padding depends on a bounded length\nexport it with explicit pads");
    const int64_t pads = window.pads_begin[axis] + window.pads_end[axis];
    shape[place] = transposed ? (input[place] - 1) * window.strides[axis] + (window.reach(axis) - pads)
                              : window_count(space_, window, axis, input[place]);
    if (transposed || window.size[axis] > 1 || pads > 0) hidden.push_back(place);
  }
  node.inputs[0] = tracker_.masked(x, input, hidden, fill);
  return shape;
}

Index Propagator::visit(const Conv& conv, Node& node) {
  require(!tracker_.is_bounded(node.inputs[0], 1) && std::none_of(node.inputs.begin() + 1, node.inputs.end(),
                                                                  [&](ValueId id) { return tracker_.is_bounded(id); }),
          "its channels and weights must have fixed shapes");
  return slide(conv.window, conv.transposed, node, 0);
}

Index Propagator::visit(const Pool& pool, Node& node) {
  const Scalar channels = tracker_.length(node.inputs[0], 1);
  Index shape = slide(pool.window, false, node, neutral_for(pool.combiner));
  shape[1] = channels;
  return shape;
}

Index Propagator::visit(const MatMul& /*matmul*/, Node& node) {
  Index a = tracker_.shape_of(node.inputs[0]);
  Index b = tracker_.shape_of(node.inputs[1]);
  const int64_t last = std::ssize(a) - 1;
  Index shape = a;
  for (int64_t axis = 0; axis < last - 1; ++axis) {
    if (graph_[node.inputs[1]].shape[axis] == 1) continue;
    shape[axis] = graph_[node.inputs[0]].shape[axis] == 1 ? b[axis] : space_.unify(a[axis], b[axis]);
  }
  shape[last] = node.inputs.size() > 2 ? space_.unify(b[last], tracker_.length(node.inputs[2], 0)) : b[last];
  a[last] = b[last - 1] = space_.unify(a[last], b[last - 1]);
  node.inputs[0] = tracker_.masked(node.inputs[0], a, {last}, 0);
  node.inputs[1] = tracker_.masked(node.inputs[1], b, {last - 1}, 0);
  return shape;
}

Index Propagator::visit(const Reduce& reduce, Node& node) {
  const Index input = tracker_.shape_of(node.inputs[0]);
  const ValueId masked = tracker_.masked(node.inputs[0], input, reduce.axes, neutral_for(reduce.combiner));
  require(masked == node.inputs[0] || reduce.combiner != Combiner::Sum || tracker_.licence.sums, "{}", kReadsAcross);
  node.inputs[0] = masked;
  return reduced(input, reduce.axes);
}

Index Propagator::visit(const Softmax& softmax, Node& node) {
  Index shape = tracker_.shape_of(node.inputs[0]);
  node.inputs[0] = tracker_.masked(node.inputs[0], shape, softmax.axes, -HUGE_VAL);
  return shape;
}

Index Propagator::visit(const Norm& norm, Node& node) {
  ValueId x = node.inputs[0];
  Index shape = tracker_.shape_of(x);
  if (std::ranges::none_of(norm.axes, [&](int64_t axis) { return tracker_.is_bounded(x, axis); })) return shape;
  const auto apply = [&, type = compute_type(graph_[x].type)](const std::vector<ValueId>& inputs,
                                                              const auto& function) {
    return tracker_.declare(elementwise(graph_, inputs, function, type), shape);
  };
  if (norm.centred)
    x = apply({x, true_mean(graph_, tracker_, x, norm.axes)}, [](const auto& e) { return e[0] - e[1]; });
  const ValueId variance =
      true_mean(graph_, tracker_, apply({x}, [](const auto& e) { return e[0] * e[0]; }), norm.axes);
  MapBuilder map(graph_, graph_[x].shape);
  const Scalar deviation = unary(Op::Sqrt, map.read(variance) + norm.epsilon);
  node = map.make_node(map.read(x) / deviation, node.output());
  return shape;
}

void Propagator::join_in_groups(const Concat& concat, Node& node) {
  constexpr int64_t kMostParts = 8;
  const auto is_measured = [&](ValueId id) { return space_.is_measured(tracker_.length(id, concat.axis)); };
  while (std::ranges::count_if(node.inputs, is_measured) > kMostParts) {
    std::vector<ValueId> groups;
    for (int64_t first = 0; first < std::ssize(node.inputs); first += kMostParts) {
      const auto parts = part(node.inputs, first, std::min(first + kMostParts, std::ssize(node.inputs)));
      const TensorType whole = infer_results(concat, graph_.types_of(parts))[0];
      groups.push_back(parts.size() == 1 ? parts[0] : graph_.add_value(whole.type, whole.shape));
      if (parts.size() > 1) append({concat, parts, {groups.back()}, node.origins});
    }
    node.inputs = std::move(groups);
  }
}

Index Propagator::visit(const Concat& concat, Node& node) {
  const int64_t axis = concat.axis;
  join_in_groups(concat, node);
  Index shape = tracker_.shape_of(node.inputs[0]);
  Index starts{space_.integer(0)};
  for (const ValueId input : node.inputs) {
    const Index part = tracker_.shape_of(input);
    for (int64_t other = 0; other < std::ssize(shape); ++other) {
      if (other != axis) shape[other] = meet(shape[other], part[other]);
    }
    starts.push_back(starts.back() + part[axis]);
  }
  shape[axis] = starts.back();
  if (std::none_of(node.inputs.begin(), node.inputs.end() - 1,
                   [&](ValueId id) { return tracker_.is_bounded(id, axis); }))
    return shape;

  MapBuilder map(graph_, graph_[node.output()].shape);
  std::optional<Scalar> element;
  for (size_t input = node.inputs.size(); input-- > 0;) {
    Index index = map.coords();
    index[axis] = index[axis] - tracker_.in(map, starts[input]);
    const Scalar own = map.read(node.inputs[input], index);
    element = element ? select(map.coord(axis) < tracker_.in(map, starts[input + 1]), own, *element) : own;
  }
  node = map.make_node(element.value(), node.output());
  return shape;
}

Index Propagator::visit(const Scan& scan, Node& node) {
  Index shape = tracker_.shape_of(node.inputs[0]);
  if (scan.reverse) node.inputs[0] = tracker_.masked(node.inputs[0], shape, {scan.axis}, neutral_for(scan.combiner));
  return shape;
}

Index Propagator::visit(const TopK& top, Node& node) {
  Index shape = tracker_.shape_of(node.inputs[0]);
  space_.require(shape[top.axis] >= top.count, fmt::format("at least {} elements", top.count));
  node.inputs[0] =
      tracker_.masked(node.inputs[0], shape, {top.axis}, sorts_last(graph_[node.inputs[0]].type, top.largest));
  shape[top.axis] = space_.integer(top.count);
  return shape;
}

}  // namespace smelt::importer
