#pragma once

#include <optional>

#include "compiler/ir/graph.h"

namespace smelt {

/// A larger one is a mask, an origin of coordinates or a trick for rounding, and no bias.
constexpr double kLargestShift = 1024;

/// A Map's result as `x * scale + shift`, per channel. Without a scale, it is 1.
struct Affine {
  std::optional<ValueId> scale;
  ValueId shift = 0;
};

bool is_finite(const Tensor& tensor);

/// For a Map that reads constants, and `x` element by element. Nothing unless the scale and the shift are finite.
std::optional<Affine> as_affine(Graph& graph, const Node& node, ValueId x, int64_t channel_axis);

}  // namespace smelt
