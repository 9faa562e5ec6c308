#pragma once

#include "compiler/import/import.h"

/// The Map that turns the caller's frame into the model's input. All of these throw InputError.
namespace smelt::importer {

/// Adds the frame as the graph's input, and a Map that reads it. Gives that Map's result, which is `wanted`.
ValueId add_frame(Graph& graph, const DeclaredPort& input, const TensorType& wanted, const InputFormat& format);

/// `input`, with those open dimensions fixed that a frame of this shape decides. A pitch hides the width.
DeclaredPort fixed_by_frame(DeclaredPort input, const InputFormat& format, const Shape& frame);

}  // namespace smelt::importer
