// The part of Tracker that follows the elements of shapes through a model's arithmetic on them.

#include <algorithm>

#include "compiler/import/bounded/tracker.h"
#include "compiler/import/limits.h"
#include "compiler/ir/access.h"

namespace smelt::importer {
namespace {

/// Whether a run can work an instruction out on the host.
bool is_formula(const Instr& instr) {
  const Op op = instr.op;
  if (op >= Op::Not && op <= Op::Xor) return instr.type == DType::Bool;
  const bool has_type =
      is_float(instr.type) || instr.type == DType::I64 || instr.type == DType::I32 || instr.type == DType::Bool;
  return has_type && op <= Op::Sqrt && op != Op::Load && op != Op::CheckIndex && op != Op::RoundF16 &&
         op != Op::RoundBF16 && op != Op::Pow && op != Op::ShiftLeft && op != Op::ShiftRight;
}

bool is_number(Scalar element) { return element.instr().op == Op::Constant; }

/// The place in a row-major tensor, if the index consists of numbers.
std::optional<int64_t> place_of(LengthSpace& space, Index index, const Shape& shape) {
  for (Scalar& each : index) each = space.folded(each);
  return LengthSpace::number(space.flatten(index, row_major_strides(shape)));
}

std::optional<Op> operation_of(Combiner combiner) {
  constexpr Op kOperations[] = {Op::Add, Op::Mul, Op::Max, Op::Min};
  return gives_position(combiner) ? std::nullopt : std::optional(kOperations[static_cast<size_t>(combiner)]);
}

}  // namespace

Index Tracker::elements(ValueId value, std::string_view role) {
  if (value >= seen_values_) catch_up();
  if (is_symbolic(value)) return elements_.at(value);
  if (is_bounded(value)) throw InputError("its {} has a bounded length", role);
  if (!is_measurable(value)) return numbers_of(value, role);
  if (measured_setting_.empty()) measured_setting_ = constants_.setting_behind(value).value_or("");
  activate();
  return measured_elements(value, 0);
}

Index Tracker::numbers_of(ValueId value, std::string_view role) {
  if (graph_[value].size() > kMostTensorBytes / 8) throw InputError("its {} is too long", role);
  const Tensor tensor = constants_.require(value, role);
  Index numbers;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    numbers.push_back(is_float(tensor.type()) ? space.real(tensor.real(i), tensor.type())
                                              : space.integer(tensor.integer(i), tensor.type()));
  }
  return numbers;
}

void Tracker::define_elements(ValueId value, const Index& elements) {
  const Value& result = graph_[value];
  if (std::ranges::all_of(elements, is_number)) {
    Tensor tensor(result.type, result.shape);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const Instr& number = elements[i].instr();
      is_float(number.type) ? tensor.set_real(i, number.real) : tensor.set_integer(i, number.integer);
    }
    graph_[value].constant = std::move(tensor);
    constants_.forget_since(seen_nodes_, seen_values_);
    return;
  }
  MapBuilder map(graph_, result.shape);
  const Scalar place = map.flatten(map.coords(), row_major_strides(result.shape));
  Scalar chosen = in(map, elements.back());
  for (int64_t i = std::ssize(elements) - 2; i >= 0; --i) chosen = select(place <= i, in(map, elements[i]), chosen);
  graph_.nodes.push_back(map.make_node(chosen, value));
  elements_[value] = elements;
}

ValueId Tracker::add_elements(const Index& elements, const Shape& shape, DType type) {
  catch_up();
  const ValueId value = graph_.add_value(type, shape);
  define_elements(value, elements);
  accept();
  return value;
}

std::optional<Index> Tracker::traced_elements(const Node& node, const std::vector<Index>& operands) {
  const Shape shape = graph_[node.output()].shape;
  const auto shape_in = [&](size_t input) { return graph_[node.inputs[input]].shape; };
  Index result(element_count(shape));
  if (const Map* map = node.as<Map>()) {
    bool is_known = true;
    const auto read = [&](int64_t input, const Index& index) {
      const std::optional<int64_t> place = place_of(space, index, shape_in(input));
      is_known = is_known && place;
      return operands[input][place.value_or(0)];
    };
    for (int64_t i = 0; i < std::ssize(result); ++i)
      result[i] = space.splice(map->expr, space.unflatten(space.integer(i), shape), read).back();
    return is_known ? std::optional(result) : std::nullopt;
  }
  const Reduce* reduce = node.as<Reduce>();
  const std::optional<Op> combine = reduce != nullptr ? operation_of(reduce->combiner) : std::nullopt;
  if (!combine && !node.is<Concat>()) return std::nullopt;
  int64_t start = 0;
  for (size_t input = 0; input < operands.size(); ++input) {
    for (int64_t i = 0; i < std::ssize(operands[input]); ++i) {
      Index index = space.unflatten(space.integer(i), shape_in(input));
      for (const int64_t axis : combine ? reduce->axes : Dims{node.as<Concat>()->axis})
        index[axis] = combine ? space.integer(0) : index[axis] + start;
      Scalar& element = result[place_of(space, index, shape).value()];
      element = element.id >= 0 ? binary(*combine, element, operands[input][i]) : operands[input][i];
    }
    if (!combine) start += shape_in(input)[node.as<Concat>()->axis];
  }
  return result;
}

Index Tracker::measured_elements(ValueId value, int depth) {
  constexpr int kDeepest = 48;
  if (is_symbolic(value)) return elements_.at(value);
  if (constants_.is_known(value)) return numbers_of(value, "operand");
  if (const auto earlier = memory.measured.find(value); earlier != memory.measured.end()) return earlier->second;
  const auto is_small_integer = [&](ValueId id) {
    const Value& each = graph_[id];
    return (each.type == DType::I64 || each.type == DType::I32 || each.type == DType::Bool) && each.size() > 0 &&
           each.size() <= kMostElements && !is_bounded(id);
  };
  const Node* producer = constants_.producer(value);
  if (producer != nullptr && depth < kDeepest && std::ranges::all_of(producer->inputs, is_small_integer)) {
    const Node node = *producer;
    std::vector<Index> operands;
    for (const ValueId input : node.inputs) operands.push_back(measured_elements(input, depth + 1));
    std::optional<Index> traced = traced_elements(node, operands);
    const auto is_plain = [&](Scalar element) { return std::ranges::all_of(space.finish(element).code, is_formula); };
    if (traced && std::ranges::all_of(*traced, is_plain)) {
      for (Scalar& element : *traced) {
        element = space.folded(element);
        if (!node.is<Concat>() && !is_movement(node)) space.require_exact(element);
      }
      return memory.measured[value] = *traced;
    }
  }
  Index elements;
  for (int64_t place = 0; place < graph_[value].size(); ++place) {
    const DType type = graph_[value].type;
    elements.push_back(cast(measure(value, place), type == DType::Bool || type == DType::I32 ? type : DType::I64));
  }
  return memory.measured[value] = elements;
}

bool Tracker::trace(const Node& node) {
  const auto is_small = [&](ValueId id) {
    return graph_[id].size() > 0 && graph_[id].size() <= kMostElements && !is_bounded(id);
  };
  const auto is_known = [&](ValueId id) {
    return is_small(id) && (is_symbolic(id) || (!graph_[id].trained && constants_.is_known(id)));
  };
  if (std::ranges::none_of(node.inputs, [&](ValueId id) { return is_symbolic(id); }) || !is_small(node.output()) ||
      is_half(graph_[node.output()].type) || !std::ranges::all_of(node.inputs, is_known)) {
    return false;
  }
  std::vector<Index> operands;
  for (const ValueId input : node.inputs) operands.push_back(elements(input, "operand"));
  std::optional<Index> result = traced_elements(node, operands);
  if (!result) return false;
  for (Scalar& element : *result) {
    if (!std::ranges::all_of(space.finish(element).code, is_formula)) return false;
    element = space.folded(element);
  }
  define_elements(node.output(), *result);
  return true;
}

}  // namespace smelt::importer
