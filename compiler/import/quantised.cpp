#include "compiler/import/quantised.h"

#include "compiler/import/helpers.h"

namespace smelt::importer {

Scalar quantise(Scalar scaled, Scalar zero_point) {
  const Scalar rounded = unary(Op::Round, scaled);
  return cast(rounded + cast(zero_point, scaled.type()), zero_point.type());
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

}  // namespace smelt::importer
