#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

/// A discrete Fourier transform of `length` points, as a matrix product.
struct Transform {
  int64_t length = 0;
  bool inverse = false;
  /// Forward, only the first half of the bins is given. Inverse, only that half is read, and the result is real.
  bool onesided = false;
};

/// Transforms x [..., points, 1 or 2] along its points. Missing ones count as 0, and surplus ones are cut.
ValueId fourier_transform(NodeContext& node, ValueId x, const Transform& transform) {
  Graph& graph = node.graph;
  const auto [length, inverse, onesided] = transform;
  const Shape shape = graph[x].shape;
  const int64_t parts = shape.back();
  require(parts == 1 || parts == 2, "the last axis must hold a real or a complex number, but has {} elements", parts);
  require(length > 0, "the transform's length must be positive, not {}", length);
  require(!onesided || parts == (inverse ? 2 : 1), "onesided needs a real signal");
  const bool gives_real = onesided && inverse;
  const int64_t half = length / 2 + 1;
  const int64_t points = std::min(shape.end()[-2], gives_real ? half : length);
  const Shape result{onesided && !inverse ? half : length, gives_real ? 1 : 2};

  Tensor basis = node.make_table(compute_type(graph[x].type), joined({{points, parts}, result}));
  int64_t next = 0;
  for (int64_t point = 0; point < points; ++point) {
    // Of a one-sided spectrum, all bins but the ends stand for their mirror images too.
    const double copies = gives_real && point > 0 && 2 * point != length ? 2 : 1;
    const double scale = inverse ? copies / static_cast<double>(length) : 1;
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t bin = 0; bin < result[0]; ++bin) {
        const double angle = (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(point * bin % length) /
                             static_cast<double>(length);
        basis.set_real(next++, scale * (part == 0 ? std::cos(angle) : -std::sin(angle)));
        if (!gives_real) basis.set_real(next++, scale * (part == 0 ? std::sin(angle) : std::cos(angle)));
      }
    }
  }
  const Shape outer = part(shape, 0, std::ssize(shape) - 2);
  const ValueId rows =
      reshape(graph, slice_axis(graph, x, std::ssize(outer), 0, points), {element_count(outer), points * parts});
  const ValueId matrix = graph.add_constant(basis.reshaped({points * parts, element_count(result)}));
  return reshape(graph, graph.add(MatMul{}, {rows, matrix}), joined({outer, result}));
}

ValueId import_dft(NodeContext& node) {
  const int64_t rank = node.rank(0);
  const int64_t given =
      node.has_input(2) ? node.constant_scalar(2, "axis").integer(0) : node.integer("axis", node.version < 20 ? 1 : -2);
  const int64_t axis = normalise_axis(given, rank);
  require(axis < rank - 1, "the last axis holds real and imaginary parts, and cannot be transformed");
  Transform transform{node.shape(0)[axis], node.flag("inverse"), node.flag("onesided")};
  if (transform.inverse && transform.onesided) transform.length = 2 * (transform.length - 1);
  if (node.has_input(1)) transform.length = node.constant_scalar(1, "length").integer(0);
  const Dims order = joined({axis_range(0, axis), axis_range(axis + 1, rank - 1), {axis, rank - 1}});
  return transposed(node.graph, fourier_transform(node, transposed(node.graph, node.input(0), order), transform),
                    inverse_order(order));
}

ValueId import_stft(NodeContext& node) {
  const Shape signal = node.rank(0) == 2 ? joined({node.shape(0), {1}}) : node.shape(0);
  require(signal.size() == 3, "the signal must have three axes, but is {}", format_shape(signal));
  const int64_t step = node.constant_scalar(1, "frame step").integer(0);
  const int64_t length = node.has_input(3)   ? node.constant_scalar(3, "frame length").integer(0)
                         : node.has_input(2) ? element_count(node.shape(2))
                                             : signal[1];
  require(step > 0 && length > 0 && length <= signal[1], "frames of {} every {} do not fit {} samples", length, step,
          signal[1]);
  if (node.has_input(2)) node.require_shape(2, {length}, "the window");
  const ValueId samples = reshaped(node.graph, node.input(0), signal);
  MapBuilder map(node.graph, {signal[0], (signal[1] - length) / step + 1, length, signal[2]});
  const Index at = map.coords();
  Scalar sample = map.read(samples, {at[0], at[1] * step + at[2], at[3]});
  if (node.has_input(2)) sample = sample * map.read(node.input(2), {at[2]});
  return fourier_transform(node, map.add(sample, node.type(0)), {length, false, node.flag("onesided", true)});
}

constexpr std::string_view kDense = "Constant lengths. A dense matrix product, for up to about 4,000 points.";

constexpr Operator kOperators[] = {
    {"BlackmanWindow", import_by_function_body, "Constant size."},
    {"DFT", import_dft, kDense},
    {"HammingWindow", import_by_function_body, "Constant size."},
    {"HannWindow", import_by_function_body, "Constant size."},
    {"STFT", import_stft, kDense},
};

}  // namespace

Family signal_operators() { return {"Signals", kOperators}; }

}  // namespace smelt::importer
