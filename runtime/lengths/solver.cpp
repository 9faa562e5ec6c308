#include "runtime/lengths/solver.h"

#include <algorithm>
#include <functional>

#include "runtime/model.h"

namespace smelt::runtime {
namespace {

constexpr int64_t kUnknownLength = -1;

/// An output's rank may differ between variants, as after a Squeeze.
size_t highest_rank(const Program& program, Span<Port> Variant::* side, size_t index) {
  size_t rank = 0;
  for (const Variant& variant : program.variants) rank = std::max(rank, (variant.*side)[index].shape.size());
  return rank;
}

bool has_room(Span<Port> ports, const int64_t* const* shapes) {
  for (size_t index = 0; index < ports.size(); ++index) {
    const Span<int64_t> bounds = ports[index].shape;
    if (shapes[index] != nullptr && !std::equal(bounds.begin(), bounds.end(), shapes[index], std::greater_equal()))
      return false;
  }
  return true;
}

void set_true_shape(Port& port, const Port& bound, const Extents& extents) {
  port.shape = {extents.data(), bound.shape.size()};
  port.bytes = bytes_in_shape(bound, extents.data());
}

}  // namespace

std::string shape_text(const int64_t* extents, size_t rank) {
  std::string text = rank == 0 ? "scalar" : "";
  for (size_t axis = 0; axis < rank; ++axis) text += (axis == 0 ? "" : "x") + std::to_string(extents[axis]);
  return text;
}

size_t bytes_in_shape(const Port& port, const int64_t* extents) {
  size_t bytes = port.bytes;
  for (size_t axis = 0; axis < port.shape.size() && bytes > 0; ++axis) bytes = bytes / port.shape[axis] * extents[axis];
  return bytes;
}

Solver::Solver(const Program& program, const Rules& rules)
    : program_(program),
      rules_(rules),
      inputs_(program.variants[0].inputs.begin(), program.variants[0].inputs.end()),
      outputs_(program.variants[0].outputs.begin(), program.variants[0].outputs.end()),
      ports_{{inputs_.data(), inputs_.size()}, {outputs_.data(), outputs_.size()}, {}} {
  for (const VariantRules& variant : rules.variants)
    values_.resize(std::max(values_.size(), variant.dimensions.size() + variant.formulas.size()));
  for (size_t index = 0; index < inputs_.size(); ++index)
    input_shapes_.emplace_back(highest_rank(program, &Variant::inputs, index));
  for (size_t index = 0; index < outputs_.size(); ++index)
    output_shapes_.emplace_back(highest_rank(program, &Variant::outputs, index));
  for (const Port& port : rules.state_ports) {
    input_shapes_.emplace_back(port.shape.size());
    next_shapes_.emplace_back(port.shape.size());
  }
}

void Solver::solve(int variant, const int64_t* const* shapes, Open open) {
  variant_at(program_, variant);
  const Misfit misfit = attempt(variant, shapes, open);
  if (misfit.kind != Misfit::Kind::None) throw refusal(variant, shapes, misfit);
}

int Solver::choose(const int64_t* const* shapes, Open open) {
  int reporter = rules_.smallest_first[rules_.smallest_first.size() - 1];
  Misfit::Kind furthest = Misfit::Kind::None;
  for (const int variant : rules_.smallest_first) {
    if (!has_room(program_.variants[variant].inputs, shapes)) continue;
    const Misfit misfit = attempt(variant, shapes, open);
    if (misfit.kind == Misfit::Kind::None) return variant;
    if (misfit.kind >= furthest) reporter = variant;
    furthest = std::max(furthest, misfit.kind);
  }
  throw refusal(reporter, shapes, attempt(reporter, shapes, open));
}

void Solver::shorten(int variant, size_t output, size_t axis, int64_t extent) {
  output_shapes_[output][axis] = extent;
  set_true_shape(outputs_[output], program_.variants[variant].outputs[output], output_shapes_[output]);
}

Solver::Misfit Solver::attempt(int variant, const int64_t* const* shapes, Open open) {
  const VariantRules& rules = rules_.variants[variant];
  if (const Misfit misfit = find_lengths(rules, shapes, open); misfit.kind != Misfit::Kind::None) return misfit;
  int64_t* result = values_.data() + rules.dimensions.size();
  for (const Formula formula : rules.formulas) *result++ = formula(values_.data());
  return find_shapes(variant, shapes);
}

Solver::Misfit Solver::find_lengths(const VariantRules& rules, const int64_t* const* shapes, Open open) {
  const size_t count = rules.dimensions.size();
  std::fill_n(values_.begin(), count, kUnknownLength);
  for (size_t index = 0; index < rules.inputs.size(); ++index) {
    for (size_t axis = 0; shapes[index] != nullptr && axis < rules.inputs[index].size(); ++axis) {
      const int64_t extent = shapes[index][axis];
      const ValueIndex value = rules.inputs[index][axis];
      if (extent < 0) return {Misfit::Kind::Negative, index};
      if (value >= count) continue;
      if (extent > rules.dimensions[value].bound) return {Misfit::Kind::PastBound, index, value};
      if (values_[value] == kUnknownLength) values_[value] = extent;
    }
  }
  for (size_t index = 0; index < rules.inputs.size(); ++index) {
    for (const ValueIndex value : rules.inputs[index]) {
      if (value >= count || values_[value] != kUnknownLength) continue;
      const Dimension& dimension = rules.dimensions[value];
      const bool starts_empty = index >= inputs_.size() && open != Open::AlwaysExample;
      values_[value] = starts_empty ? 0 : open == Open::Bound ? dimension.bound : dimension.example;
    }
  }
  return {};
}

Solver::Misfit Solver::find_shapes(int variant, const int64_t* const* shapes) {
  const VariantRules& rules = rules_.variants[variant];
  const Variant& bounds = program_.variants[variant];
  for (size_t index = 0; index < rules.inputs.size(); ++index) {
    Extents& extents = input_shapes_[index];
    const bool fits = evaluate(rules.inputs[index], input_port(variant, index), extents);
    if (shapes[index] != nullptr && !std::equal(extents.begin(), extents.end(), shapes[index]))
      return {Misfit::Kind::Contradiction, index};
    if (!fits) return {Misfit::Kind::InputSize, index};
    if (index < inputs_.size()) set_true_shape(inputs_[index], bounds.inputs[index], extents);
  }
  for (size_t index = 0; index < rules.conditions.size(); ++index) {
    if (values_[rules.conditions[index].holds] == 0) return {Misfit::Kind::Condition, index};
  }
  for (size_t index = 0; index < next_shapes_.size(); ++index) {
    const StateUpdate& update = rules.updates[index];
    const bool is_kept = update.kind == StateUpdate::Kind::Keep;
    const TrueShape& shape = is_kept ? rules.inputs[inputs_.size() + index] : rules.outputs[update.output];
    if (!evaluate(shape, rules_.state_ports[index], next_shapes_[index])) return {Misfit::Kind::Full, index};
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (!evaluate(rules.outputs[index], bounds.outputs[index], output_shapes_[index]))
      return {Misfit::Kind::OutputSize, index};
    set_true_shape(outputs_[index], bounds.outputs[index], output_shapes_[index]);
  }
  ports_.steps = bounds.steps;
  return {};
}

bool Solver::evaluate(const TrueShape& shape, const Port& port, Extents& extents) const {
  bool fits = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    extents[axis] = values_[shape[axis]];
    fits = fits && extents[axis] >= 0 && extents[axis] <= port.shape[axis];
  }
  return fits;
}

const Port& Solver::input_port(int variant, size_t index) const {
  return index < inputs_.size() ? program_.variants[variant].inputs[index] : rules_.state_ports[index - inputs_.size()];
}

Error Solver::refusal(int variant, const int64_t* const* shapes, const Misfit& misfit) const {
  constexpr const char* kWhenFull = "reset the state or roll it back, or compile with a larger bound";
  constexpr const char* kWhenLong = "give a smaller input, or compile with a larger bound";
  const VariantRules& rules = rules_.variants[variant];
  const size_t index = misfit.index;
  if (misfit.kind == Misfit::Kind::Condition)
    return {Status::InvalidArgument, "the model does not take these shapes: %s", rules.conditions[index].otherwise};

  const auto outside = [](const char* kind, const Port& port, const Extents& extents, const char* way_out) -> Error {
    return {Status::PastBound,
            "%s \"%s\" would be %s, and there is room for %s\n%s",
            kind,
            port.label,
            shape_text(extents.data(), port.shape.size()).c_str(),
            shape_text(port.shape.begin(), port.shape.size()).c_str(),
            way_out};
  };
  if (misfit.kind == Misfit::Kind::Full)
    return outside("state", rules_.state_ports[index], next_shapes_[index], kWhenFull);
  if (misfit.kind == Misfit::Kind::OutputSize)
    return outside("output", program_.variants[variant].outputs[index], output_shapes_[index], kWhenLong);

  const bool is_state = index >= inputs_.size();
  const char* kind = is_state ? "state" : "input";
  const Port& port = input_port(variant, index);
  if (misfit.kind == Misfit::Kind::InputSize) return outside(kind, port, input_shapes_[index], kWhenLong);
  const std::string given = shape_text(shapes[index], port.shape.size());
  if (misfit.kind == Misfit::Kind::Negative)
    return {Status::InvalidArgument, "%s \"%s\" is %s, which has a negative extent", kind, port.label, given.c_str()};
  if (misfit.kind == Misfit::Kind::PastBound) {
    const Dimension& dimension = rules.dimensions[misfit.dimension];
    return {Status::PastBound,
            "%s \"%s\" is %s, which takes \"%s\" past its bound of %lld\n%s",
            kind,
            port.label,
            given.c_str(),
            dimension.name,
            static_cast<long long>(dimension.bound),
            is_state ? kWhenFull : kWhenLong};
  }
  return {Status::InvalidArgument,
          "%s \"%s\" is %s, but beside the others it must be %s%s",
          kind,
          port.label,
          given.c_str(),
          shape_text(input_shapes_[index].data(), port.shape.size()).c_str(),
          is_state ? "\ngive inputs that go with the state, or reset it" : ""};
}

}  // namespace smelt::runtime
