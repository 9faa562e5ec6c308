#pragma once

#include "compiler/import/node_context.h"

/// What ONNX's quantised operators share with ONNX Runtime's.
namespace smelt::importer {

/// Rounds, shifts by the zero point and saturates to that one's type.
Scalar quantise(Scalar scaled, Scalar zero_point);

/// To an 8-bit float, by a node with the attribute `saturate`.
Scalar to_fp8(NodeContext& node, Scalar value, DType type);

/// A scale or zero point that is one number, or one per position of an axis that has `trailing` more after it.
/// Any other shape is left to broadcast.
ValueId along_axis(NodeContext& node, int index, int64_t trailing);

/// An operand less its zero point, in I32.
ValueId centred(NodeContext& node, int index, int zero_point, int64_t trailing);

/// Integers of `bits` each, out of bytes that hold them along their last axis, lowest bits first. They keep the bytes'
/// type, and with it their sign.
ValueId unpack(Graph& graph, ValueId bytes, int64_t bits, int64_t count);

/// 4-bit integers of a shape, out of one row of bytes, and back into that.
Operand from_four_bits(Graph& graph, ValueId bytes, const Shape& shape);
ValueId to_four_bits(Graph& graph, ValueId codes);

/// The type that an attribute names, or else that of the input `like`, or else U8. With whether it has 4 bits.
std::pair<DType, bool> result_type(NodeContext& node, std::string_view attribute, int like);
/// What an operator returns for such a result.
ValueId as_result(NodeContext& node, ValueId value, bool has_four_bits);

}  // namespace smelt::importer
