#pragma once

#include "compiler/import/node_context.h"

/// What ONNX's quantised operators share with ONNX Runtime's.
namespace smelt::importer {

/// Rounds, shifts by the zero point and saturates to that one's type.
Scalar quantise(Scalar scaled, Scalar zero_point);

/// A scale or zero point that is one number, or one per position of an axis that has `trailing` more after it.
/// Any other shape is left to broadcast.
ValueId along_axis(NodeContext& node, int index, int64_t trailing);

/// An operand less its zero point, in I32.
ValueId centred(NodeContext& node, int index, int zero_point, int64_t trailing);

/// Integers of `bits` each, out of bytes that hold them along their last axis, lowest bits first. They keep the bytes'
/// type, and with it their sign.
ValueId unpack(Graph& graph, ValueId bytes, int64_t bits, int64_t count);

}  // namespace smelt::importer
