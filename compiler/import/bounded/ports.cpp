#include "compiler/import/bounded/ports.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/import/bounded/rules.h"
#include "compiler/import/bounded/state_names.h"
#include "compiler/import/helpers.h"
#include "compiler/import/inputs.h"
#include "compiler/import/model_file.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

/// How many axes there are up to the last bounded one. The others lie alike in any true shape.
int64_t leading_axes(const Index& shape) {
  int64_t count = std::ssize(shape);
  while (count > 0 && LengthSpace::number(shape[count - 1])) --count;
  return count;
}

const Shape* known_shape(const std::string& input, const ImportOptions& options) {
  if (options.shapes.contains(input)) return &options.shapes.at(input);
  if (options.constants.contains(input) && !options.numbers.contains(input))
    return &options.constants.at(input).shape();
  const bool is_frame = options.formats.contains(input) || options.formats.contains("");
  return options.samples.contains(input) && !is_frame ? &options.samples.at(input).shape() : nullptr;
}

}  // namespace

std::vector<Lengths::Dimension> bounded_dimensions(const std::vector<DeclaredPort>& inputs,
                                                   const ImportOptions& options) {
  const std::set<std::string> names = dimension_names(inputs);
  const Formulas formulas(names);
  std::vector<Lengths::Dimension> dimensions;
  for (const auto& [name, bound] : options.dims) {
    if (!options.bounded.contains(name) || !names.contains(name) || formulas.contains(name) || bound <= 1) continue;
    require(bound < INT32_MAX, "the bound {} of {} is too large", bound, quote(name));
    dimensions.push_back({name, bound});
  }
  return dimensions;
}

void BoundedPorts::find_lengths(const std::vector<DeclaredPort>& inputs, const ImportOptions& options) {
  LengthSpace& space = tracker_.space;
  const std::set<std::string> names = dimension_names(inputs);
  const Formulas formulas(names);
  std::map<std::string, Scalar> variables;
  for (const auto& [name, extent] : options.dims) variables[name] = space.integer(extent);
  for (int64_t i = 0; i < std::ssize(space.dimensions()); ++i)
    lengths_[space.dimensions()[i].name] = variables[space.dimensions()[i].name] = space.coord(i);
  std::map<std::string, Scalar> computed;
  for (const std::string& name : names) {
    const std::optional<Scalar> length =
        formulas.contains(name) ? formulas.build(name, space, variables) : std::nullopt;
    const bool is_given = options.dims.contains(name);
    if (!length || (LengthSpace::number(*length) && !options.bounded.contains(name))) continue;
    require(!is_given || options.bounded.contains(name),
            "the dimension {} follows from a bounded one, so it cannot be fixed\nleave it out, or give it a bound",
            quote(name));
    if (is_given)
      space.require(*length <= options.dims.at(name),
                    fmt::format("{} to be at most {}", quote(name), options.dims.at(name)));
    computed[name] = *length;
  }
  space.end_declarations();
  for (const auto& [name, length] : computed) lengths_[name] = space.settle(length);
}

/// Data for an input with bounded axes still fixes its other open dimensions.
void BoundedPorts::take_extents(const DeclaredPort& input, const Shape& shape, const std::set<std::string>& open,
                                ImportOptions& options) {
  require(input.shape->size() == shape.size(), "input {} is declared as {}, which {} does not fit", quote(input.name),
          input.shape_text(), format_shape(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto& [declared, name] = (*input.shape)[axis];
    const bool is_bound = !declared && options.bounded.contains(name) && options.dims.at(name) > 1;
    if (declared || name.empty() || (open.contains(name) && !is_bound)) continue;
    const int64_t extent = options.dims.try_emplace(name, shape[axis]).first->second;
    require(is_bound ? shape[axis] <= extent : shape[axis] == extent, "input {} is {}, which {} --dim {}{}={}",
            quote(input.name), format_shape(shape), is_bound ? "is past" : "contradicts", printable(name),
            is_bound ? "<" : "", extent);
  }
}

void BoundedPorts::fix_at_bounds(const OnnxGraph& model, std::vector<DeclaredPort>& inputs, ImportOptions& options) {
  takes_shapes_ = tracker_.is_needed();
  if (!takes_shapes_) return;
  states_ = match_states(inputs, model.outputs, options);
  std::set<std::string> formulas = dimension_names(inputs);
  std::erase_if(formulas, [known = Formulas(formulas)](const std::string& name) { return !known.contains(name); });
  std::erase_if(options.bounded, [&](const std::string& name) { return !options.dims.contains(name); });
  for (const DeclaredPort& input : inputs) {
    if (const Shape* shape = known_shape(input.name, options); shape != nullptr && input.shape)
      take_extents(input, *shape, formulas, options);
  }
  find_lengths(inputs, options);
  for (DeclaredPort& input : inputs) {
    const auto is_bounded = [&](const DeclaredPort::Dimension& axis) {
      return !axis.extent && lengths_.contains(axis.name);
    };
    if (!input.shape || std::ranges::none_of(*input.shape, is_bounded)) continue;
    require(!options.shapes.contains(input.name) && !options.constants.contains(input.name),
            "input {} has a bounded axis, so it takes neither --shape nor --const", quote(input.name));
    const Shape* known = known_shape(input.name, options);
    std::vector<std::optional<Scalar>>& shape = shapes_[input.name];
    for (DeclaredPort::Dimension& axis : *input.shape) {
      if (known != nullptr && !axis.extent && axis.name.empty()) axis.extent = (*known)[shape.size()];
      shape.push_back(is_bounded(axis) ? std::optional(lengths_.at(axis.name)) : std::nullopt);
      if (shape.back()) axis = {LengthSpace::bound(*shape.back())};
    }
    options.samples.erase(input.name);
    options.frame_shapes.erase(input.name);
  }
  for (const auto& [name, length] : lengths_) options.dims.erase(name);
}

/// The padding is NaN, so that a result which depends on it cannot look right.
ValueId BoundedPorts::spread_out(ValueId buffer, const Index& shape) {
  const Value dense = graph_[buffer];
  const int64_t leading = leading_axes(shape);
  if (leading == 0 || dense.size() == 0) return leading == 0 ? buffer : tracker_.declare(buffer, shape);
  empty_input_bytes_ = std::max(empty_input_bytes_, element_count(tail(dense.shape, leading)) * size_of(dense.type));
  MapBuilder map(graph_, dense.shape);
  Index index = map.coords();
  Index lengths;
  for (const Scalar length : part(shape, 0, leading)) lengths.push_back(tracker_.in(map, length));
  const Scalar inside = tracker_.is_within(map, shape);
  const Scalar position = select(inside, flatten_true(map, part(index, 0, leading), lengths), 0);
  std::ranges::copy(map.unflatten(position, part(dense.shape, 0, leading)), index.begin());
  const Scalar element = map.read(buffer, index);
  return tracker_.declare(map.add(is_float(dense.type) ? select(inside, element, NAN) : element, dense.type), shape);
}

ValueId BoundedPorts::enter(const std::string& name, ValueId value) {
  if (!tracker_.is_needed() || graph_[value].constant) return value;
  tracker_.accept();
  const ValueId buffer = graph_.inputs.back().value;
  Index shape = tracker_.shape_of(value);
  for (size_t axis = 0; shapes_.contains(name) && axis < shape.size(); ++axis)
    shape[axis] = shapes_.at(name)[axis].value_or(shape[axis]);
  require(buffer == value || !states_.contains(name), "input {} is state, which has no format", quote(name));
  if (buffer == value) {
    buffer_shapes_[name] = shape;
    value = states_.contains(name) ? tracker_.declare(value, shape) : spread_out(value, shape);
    tracker_.accept();
    return value;
  }

  // The last node converts a frame, whose axes may lie in another order.
  Node format = graph_.nodes.back();
  graph_.nodes.pop_back();
  const Expr& expr = format.as<Map>()->expr;
  const auto input = std::ranges::find(format.inputs, buffer);
  const auto load = std::ranges::find_if(expr.code, [&](const Instr& instr) {
    return instr.op == Op::Load && instr.integer == input - format.inputs.begin();
  });
  Index& frame = buffer_shapes_[name] = tracker_.shape_of(buffer);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (LengthSpace::number(shape[axis])) continue;
    const auto place = std::ranges::find_if(
        load->args, [&](int arg) { return expr[arg].op == Op::Coord && expr[arg].integer == axis; });
    require(place != load->args.end() && graph_[buffer].shape[place - load->args.begin()] == graph_[value].shape[axis],
            "--input-format for {}: a pitch or a colour order cannot apply to a bounded axis", quote(name));
    frame[place - load->args.begin()] = shape[axis];
  }
  *input = spread_out(buffer, frame);
  graph_.nodes.push_back(std::move(format));
  tracker_.accept();
  return tracker_.declare(value, shape);
}

Index BoundedPorts::room_for(ValueId value, Index shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (tracker_.space.is_measured(shape[axis])) shape[axis] = tracker_.space.integer(graph_[value].shape[axis]);
  }
  return shape;
}

ValueId BoundedPorts::add_random_input(const std::string& tensor, DType type, const Index& shape) {
  tracker_.catch_up();
  std::string name = tensor;
  for (int number = 2; std::ranges::count(graph_.inputs, name, &Port::name) > 0; ++number)
    name = fmt::format("{}.{}", tensor, number);
  const ValueId buffer = graph_.add_input(name, type, Tracker::bounds_of(shape));
  const Index& room = buffer_shapes_[name] = room_for(buffer, shape);
  DeclaredPort& port =
      random_inputs_.emplace_back(name, type, std::string(name_of(type)), std::vector<DeclaredPort::Dimension>());
  for (const Scalar length : room) port.shape->push_back({LengthSpace::number(length)});
  const ValueId value = copy(graph_, spread_out(buffer, room), type);
  tracker_.accept();
  return tracker_.declare(value, shape);
}

/// The elements that `guard_stores` lets through are then the value in its true shape, and zeros where that is measured
/// and falls short of its room.
ValueId BoundedPorts::pack(ValueId value) {
  const Index shape = tracker_.shape_of(value);
  const int64_t leading = leading_axes(shape);
  const Shape bounds = part(graph_[value].shape, 0, leading);
  if (leading == 0 || graph_[value].size() == 0) return value;
  const bool is_measured = std::ranges::any_of(shape, [&](Scalar each) { return tracker_.space.is_measured(each); });
  if (element_count(part(bounds, 0, leading - 1)) == 1)
    return is_measured ? tracker_.masked(value, shape, {leading - 1}, 0) : value;
  MapBuilder map(graph_, graph_[value].shape);
  Index index = map.coords();
  Index lengths;
  for (const Scalar length : part(shape, 0, leading)) lengths.push_back(tracker_.in(map, length));
  const Scalar position = map.flatten(part(index, 0, leading), row_major_strides(bounds));
  std::ranges::copy(unflatten_true(position, lengths), index.begin());
  // This changes no element that is stored, and shows `find_limits` which are read.
  for (int64_t axis = 0; axis < leading; ++axis) index[axis] = minimum(index[axis], lengths[axis] - 1);
  Scalar element = map.read(value, index);
  if (is_measured)
    element = select(position < tracker_.in(map, tracker_.space.product(part(shape, 0, leading))), element, 0);
  return map.add(element, graph_[value].type);
}

Lengths::TrueShape BoundedPorts::formulas_of(const Index& shape) {
  Lengths::TrueShape formulas;
  for (const Scalar length : shape) formulas.push_back(tracker_.space.finish(length));
  return formulas;
}

/// Nothing where the state stays as it is. A merged decoder says so with an empty tensor.
std::optional<Port> BoundedPorts::take_next_value(const Port& input, const std::string& output) {
  const auto found = std::ranges::find(graph_.outputs, output, &Port::name);
  if (found == graph_.outputs.end()) return std::nullopt;
  Port next = *found;
  graph_.outputs.erase(found);
  const Value& before = graph_[input.value];
  const Value& after = graph_[next.value];
  if (next.value == input.value || after.size() == 0) return std::nullopt;
  require(after.type == before.type && after.rank() == before.rank(),
          "the state {} is {} {}, but its next value {} is {} {}", quote(input.name), name_of(before.type),
          format_shape(before.shape), quote(output), name_of(after.type), format_shape(after.shape));
  for (const Scalar length : tracker_.shape_of(next.value)) {
    require(!tracker_.space.is_measured(length), "the shape of the state {} would depend on the data",
            quote(input.name));
  }
  return next;
}

void BoundedPorts::add_report(Lengths& lengths, const Index& extents) {
  for (const LengthSpace::Check& check : tracker_.space.checks) lengths.checks.push_back(check.failure);
  if (!lengths.has_report()) return;
  const ValueId verdict = tracker_.final_verdict();
  MapBuilder map(graph_, {std::ssize(extents) + 1});
  Scalar element = cast(map.read(verdict, {}), DType::I64);
  for (int64_t at = 0; at < std::ssize(extents); ++at)
    element = select(map.coord(0) <= at, element, tracker_.in(map, extents[at]));
  graph_.outputs.push_back({std::string(kReportOutput), map.add(element, DType::I32)});
  lengths.outputs.push_back(formulas_of({tracker_.space.integer(map.domain()[0])}));
}

void BoundedPorts::finish() {
  if (!tracker_.is_needed()) return;
  graph_.current_origins.clear();
  const Port lengths_port{std::string(kLengthsInput), tracker_.lengths()};
  std::erase_if(graph_.inputs, [&](const Port& port) { return port.value == lengths_port.value; });
  std::ranges::stable_partition(graph_.inputs, [&](const Port& port) { return !states_.contains(port.name); });

  Lengths lengths{.dimensions = tracker_.space.dimensions(),
                  .empty_input_bytes = empty_input_bytes_,
                  .has_seed = tracker_.stream_count() > 0};
  std::vector<std::optional<Port>> next_values;
  for (const Port& input : graph_.inputs) {
    const auto shape = buffer_shapes_.find(input.name);
    lengths.inputs.push_back(
        formulas_of(shape != buffer_shapes_.end() ? shape->second : tracker_.shape_of(input.value)));
    if (states_.contains(input.name)) next_values.push_back(take_next_value(input, states_.at(input.name)));
  }
  require(next_values.size() == states_.size(), "a state decides a shape or a branch");
  Index extents;
  for (Port& output : graph_.outputs) {
    const Index shape = tracker_.shape_of(output.value);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!tracker_.space.is_measured(shape[axis])) continue;
      const size_t place = std::ranges::find(extents, shape[axis].id, &Scalar::id) - extents.begin();
      if (place == extents.size()) extents.push_back(shape[axis]);
      lengths.measured_axes.push_back({lengths.outputs.size(), axis, place + 1});
    }
    lengths.outputs.push_back(formulas_of(room_for(output.value, shape)));
    output.value = pack(output.value);
    tracker_.accept();
  }
  for (const std::optional<Port>& next : next_values) {
    Lengths::State& state = lengths.states.emplace_back();
    state.input = graph_.inputs.size() - next_values.size() + lengths.states.size() - 1;
    state.update = next ? Lengths::State::Update::Replace : Lengths::State::Update::Keep;
    if (!next) continue;
    state.output = graph_.outputs.size();
    graph_.outputs.push_back(*next);
    lengths.outputs.push_back(formulas_of(tracker_.shape_of(next->value)));
  }
  add_report(lengths, extents);
  // A mask that only selects and scatters back, or a branch, may leave nothing for the host to do.
  if (!takes_shapes_ && !lengths.has_report() && !lengths.has_seed) {
    graph_[lengths_port.value].constant = Tensor(DType::I32, {0});
    return;
  }
  graph_.inputs.push_back(lengths_port);
  lengths.conditions = tracker_.space.conditions();
  graph_.lengths = std::make_shared<const Lengths>(std::move(lengths));
}

}  // namespace smelt::importer
