#include "compiler/import/bounded/tracker.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/import/bounded/propagate.h"

namespace smelt::importer {

namespace {

Dims given_bounds(const ImportOptions& options) {
  Dims bounds;
  for (const auto& [tensor, bound] : options.bounds) bounds.push_back(bound);
  return bounds;
}

}  // namespace

Tracker::Tracker(Graph& graph, Constants& constants, std::vector<Lengths::Dimension> dimensions,
                 const ImportOptions& options)
    : space(graph, std::move(dimensions), given_bounds(options),
            [this](Scalar formula, Range range) { return stored(formula, range); }),
      graph_(graph),
      constants_(constants),
      fixes_settings_(options.fixes_settings) {
  if (!options.bounded.empty() || !options.states.empty()) activate();
}

void Tracker::activate() {
  if (is_needed()) return;
  lengths_ = graph_.add_input(std::string(kLengthsInput), DType::I32, {std::ssize(space.dimensions())});
  for (const Scalar length : space.coords()) elements_[lengths_].push_back(cast(length, DType::I32));
  accept();
}

Index Tracker::shape_of(ValueId value) {
  if (!shapes_.contains(value) && value >= seen_values_) catch_up();
  if (const auto known = shapes_.find(value); known != shapes_.end()) return known->second;
  Index shape;
  for (const int64_t extent : graph_[value].shape) shape.push_back(space.integer(extent));
  return shape;
}

bool Tracker::is_bounded(ValueId value, int64_t axis) {
  return LengthSpace::number(length(value, axis)) != graph_[value].shape[axis];
}

Dims Tracker::bounded_axes(ValueId value) {
  if (!is_needed()) return {};
  Dims axes = identity_order(graph_[value].rank());
  std::erase_if(axes, [&](int64_t axis) { return !is_bounded(value, axis); });
  return axes;
}

ValueId Tracker::declare(ValueId value, Index shape) {
  if (!is_needed()) return value;
  SMELT_CHECK(std::ssize(shape) == graph_[value].rank());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = space.settle(shape[axis]);
    const int64_t extent = graph_[value].shape[axis];
    space.require(shape[axis] <= extent, fmt::format("a length of at most {}", extent));
  }
  shapes_[value] = std::move(shape);
  return value;
}

Shape Tracker::bounds_of(const Index& shape) {
  Shape bounds;
  for (const Scalar length : shape) bounds.push_back(LengthSpace::bound(length));
  return bounds;
}

ValueId Tracker::trimmed(ValueId value, const Index& shape) {
  Shape extents = bounds_of(shape);
  for (size_t axis = 0; axis < extents.size(); ++axis)
    extents[axis] = std::min(extents[axis], graph_[value].shape[axis]);
  if (extents == graph_[value].shape) return value;
  return declare(crop(graph_, value, extents, Dims(extents.size())), shape);
}

Scalar Tracker::in(MapBuilder& map, Scalar formula) {
  if (formula.instr().op == Op::Constant) return map.splice(space.finish(formula), {}, {}).back();
  return read_formula(map, space.finish(formula), [&](int64_t coordinate) {
    const std::optional<ValueId> measure = space.value_of(coordinate);
    return measure ? map.read(*measure, {}) : map.read(lengths_, {map.integer(coordinate)});
  });
}

Scalar Tracker::is_within(MapBuilder& map, const Index& shape, const Dims& axes) {
  Scalar inside = map.integer(1, DType::Bool);
  for (const int64_t axis : axes) inside = inside && map.coord(axis) < in(map, shape[axis]);
  return inside;
}

Scalar Tracker::is_within(MapBuilder& map, const Index& shape) {
  return is_within(map, shape, identity_order(shape.size()));
}

ValueId Tracker::masked(ValueId value, const Index& shape, const Dims& axes, double fill) {
  const DType type = graph_[value].type;
  MapBuilder map(graph_, graph_[value].shape);
  const Scalar inside = is_within(map, shape, axes);
  if (inside.instr().op == Op::Constant && inside.instr().integer == 1) return value;
  const Scalar filler = type == DType::Bool ? map.integer(fill > 0 ? 1 : 0, type) : map.real(fill, type);
  return declare(map.add(select(inside, map.read(value), filler), type), shape);
}

void Tracker::catch_up() {
  if (!is_needed() || is_catching_up_) return;
  const std::vector<Node> pending(graph_.nodes.begin() + static_cast<ptrdiff_t>(seen_nodes_), graph_.nodes.end());
  graph_.nodes.resize(seen_nodes_);
  constants_.forget_since(seen_nodes_, seen_values_);
  is_catching_up_ = true;
  try {
    for (const Node& node : pending) {
      if (!trace(node)) Propagator(*this).append(node);
    }
  } catch (...) {
    accept();
    throw;
  }
  constants_.forget_since(seen_nodes_, seen_values_);
  accept();
}

void Tracker::accept() {
  is_catching_up_ = false;
  seen_nodes_ = graph_.nodes.size();
  seen_values_ = graph_.values.size();
}

}  // namespace smelt::importer
