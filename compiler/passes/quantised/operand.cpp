#include "compiler/passes/quantised/operand.h"

#include "compiler/ir/access.h"
#include "compiler/ir/node_kinds.h"

namespace smelt {
namespace {

using Element = QuantisedOperand::Element;

Scalar argument(Scalar of, size_t place) { return {of.builder, of.instr().args[place]}; }

std::optional<Scalar> widened_byte(Scalar value) {
  if (value.instr().op != Op::Cast || !is_byte(argument(value, 0).type())) return std::nullopt;
  return argument(value, 0);
}

/// It must lie in the range of the codes' type.
std::optional<Scalar> zero_point(Scalar value, DType type) {
  if (const std::optional<Scalar> byte = widened_byte(value); byte && byte->type() == type && !is_fp8(type))
    return cast(*byte, DType::I32);
  if (value.instr().op != Op::Constant || is_fp8(type)) return std::nullopt;
  const double number = is_float(value.type()) ? value.instr().real : static_cast<double>(value.instr().integer);
  const int64_t nearest = saturate_to_integer(number, type);
  if (static_cast<double>(nearest) != number) return std::nullopt;
  return value.builder->integer(nearest, DType::I32);
}

std::optional<Element> centred(Scalar value, Scalar scale) {
  if (const std::optional<Scalar> code = widened_byte(value))
    return Element{*code, value.builder->integer(0, DType::I32), scale};
  const std::optional<Scalar> code = value.instr().op == Op::Sub ? widened_byte(argument(value, 0)) : std::nullopt;
  const std::optional<Scalar> zero = code ? zero_point(argument(value, 1), code->type()) : std::nullopt;
  if (!code || !zero) return std::nullopt;
  return Element{*code, *zero, scale};
}

}  // namespace

Scalar QuantisedOperand::inlined(MapBuilder& map, ValueId value, const Index& index, bool seeks_arithmetic) const {
  const Node* node = rewriter_.producer(value);
  if (node == nullptr || !node->is<Map>() || !(seeks_arithmetic || is_weight(value))) return map.read(value, index);
  const auto read_input = [&](int64_t input, const Index& at) {
    return inlined(map, node->inputs[input], at, seeks_arithmetic && is_movement(*node));
  };
  return map.splice(node->as<Map>()->expr, index, read_input).back();
}

std::optional<Element> QuantisedOperand::read(MapBuilder& map, const Index& index) const {
  const Scalar element = inlined(map, value_, index, true);
  if (element.type() != DType::F32 && element.type() != DType::I32) return std::nullopt;
  if (element.type() == DType::I32 || element.instr().op != Op::Mul) return centred(element, map.real(1));
  const std::optional<Element> first = centred(argument(element, 0), argument(element, 1));
  return first ? first : centred(argument(element, 1), argument(element, 0));
}

std::optional<DType> QuantisedOperand::type() const {
  MapBuilder map(rewriter_.graph(), shape_);
  const std::optional<Element> element = element_count(shape_) > 0 ? read(map, map.coords()) : std::nullopt;
  return element ? std::optional(element->code.type()) : std::nullopt;
}

Shape QuantisedOperand::shape_of(Part part) const {
  MapBuilder map(rewriter_.graph(), shape_);
  Shape shape(shape_.size(), 1);
  for (const Instr& instr : map.finish(read(map, map.coords()).value().*part).code) {
    if (instr.op == Op::Coord) shape[instr.integer] = shape_[instr.integer];
  }
  return shape;
}

}  // namespace smelt
