#include "compiler/import/quantised.h"

#include "compiler/import/bounded/tracker.h"
#include "compiler/import/helpers.h"
#include "compiler/import/onnx_model.h"

namespace smelt::importer {

Scalar quantise(Scalar scaled, Scalar zero_point) {
  const Scalar rounded = unary(Op::Round, scaled);
  return cast(rounded + cast(zero_point, scaled.type()), zero_point.type());
}

Scalar to_fp8(NodeContext& node, Scalar value, DType type) {
  value = cast(value, DType::F32);
  const Scalar nearest = cast(value, type);
  if (node.flag("saturate", true)) return nearest;
  const auto code = [&](int64_t bits) { return value.builder->integer(bits, type); };
  // Halfway to the next number, a tie goes to the even one. E4M3 has NaN in place of infinity.
  if (type == DType::E4M3) return select(unary(Op::Abs, value) > 464, code(0x7f), nearest);
  return select(unary(Op::Abs, value) >= 61440, select(value < 0, code(0xfc), code(0x7c)), nearest);
}

ValueId along_axis(NodeContext& node, int index, int64_t trailing) {
  const int64_t count = element_count(node.shape(index));
  if (count == 1) return reshaped(node.graph, node.input(index), {});
  return node.rank(index) > 1 ? node.input(index)
                              : reshaped(node.graph, node.input(index), joined({{count}, Dims(trailing, 1)}));
}

ValueId centred(NodeContext& node, int index, int zero_point, int64_t trailing) {
  MapBuilder map(node.graph, node.shape(index));
  Scalar x = cast(map.read(node.input(index)), DType::I32);
  if (node.has_input(zero_point)) x = x - cast(map.read(along_axis(node, zero_point, trailing)), DType::I32);
  return map.add(x, DType::I32);
}

ValueId unpack(Graph& graph, ValueId bytes, int64_t bits, int64_t count) {
  const DType type = graph[bytes].type;
  const int64_t per_byte = 8 / bits;
  Shape shape = graph[bytes].shape;
  require(shape.back() >= ceil_div(count, per_byte), "{} bytes cannot hold {} numbers of {} bits", shape.back(), count,
          bits);
  shape.back() = count;
  MapBuilder map(graph, shape);
  Index index = map.coords();
  const Scalar shift = cast(map.remainder(index.back(), per_byte) * bits, DType::U8);
  index.back() = map.quotient(index.back(), per_byte);
  const Scalar code =
      binary(Op::And, binary(Op::ShiftRight, cast(map.read(bytes, index), DType::U8), shift), (1 << bits) - 1);
  if (type == DType::U8) return map.add(code, type);
  const int sign = 1 << (bits - 1);
  return map.add(cast(binary(Op::Xor, code, sign), type) - sign, type);
}

Operand from_four_bits(Graph& graph, ValueId bytes, const Shape& shape) {
  return {.value = reshaped(graph, unpack(graph, bytes, 4, element_count(shape)), shape), .has_four_bits = true};
}

ValueId to_four_bits(Graph& graph, ValueId codes) {
  const int64_t count = graph[codes].size();
  const ValueId row = reshaped(graph, codes, {count});
  MapBuilder map(graph, {ceil_div(count, 2)});
  const auto half = [&](Scalar at) {
    return select(at < count, binary(Op::And, cast(map.read(row, {at}), DType::I32), 15), 0);
  };
  const Scalar low = half(map.coord(0) * 2);
  return map.add(low + half(map.coord(0) * 2 + 1) * 16, graph[codes].type);
}

std::pair<DType, bool> result_type(NodeContext& node, std::string_view attribute, int like) {
  const int64_t code = node.integer(attribute, 0);
  if (const std::optional<DType> type = four_bit_type(code)) return {*type, true};
  if (code != 0) return {type_of_code(code), false};
  return node.has_input(like) ? std::pair(node.type(like), node.operand(like).has_four_bits)
                              : std::pair(DType::U8, false);
}

ValueId as_result(NodeContext& node, ValueId value, bool has_four_bits) {
  if (!has_four_bits) return value;
  require(!node.lengths.is_bounded(node.input(0)), "4-bit integers cannot have a bounded axis");
  node.set_output(0, {.value = value, .has_four_bits = true});
  return kNoValue;
}

}  // namespace smelt::importer
