// Means, pools, resizing, frames and recurrent layers along bounded axes.

#include <algorithm>
#include <cmath>

#include "compiler/import/bounded/propagate.h"
#include "compiler/import/bounded/resize_rule.h"
#include "compiler/import/bounded/rules.h"
#include "compiler/import/helpers.h"
#include "compiler/import/window.h"

namespace smelt::importer {
namespace {

bool has_bounded(NodeContext& node, const Dims& axes) {
  return std::ranges::any_of(axes, [&](int64_t axis) { return node.lengths.is_bounded(node.input(0), axis); });
}

ValueId mean_of_input(NodeContext& node, const Dims& axes) {
  return stored_as(node.graph, true_mean(node.graph, node.lengths, node.input(0), axes), node.type(0));
}

ValueId import_reduce_mean(NodeContext& node, Importer at_bounds) {
  Dims axes = normalise_axes(node.integers_from(1, "axes").value_or(Dims()), node.rank(0));
  if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = identity_order(node.rank(0));
  if (!has_bounded(node, axes)) return at_bounds(node);
  std::ranges::sort(axes);
  ValueId mean = mean_of_input(node, axes);
  for (auto axis = axes.rbegin(); !node.flag("keepdims", true) && axis != axes.rend(); ++axis)
    mean = pick(node.graph, mean, *axis, 0);
  return mean;
}

ValueId import_global_average_pool(NodeContext& node, Importer at_bounds) {
  const Dims axes = axis_range(2, node.rank(0));
  return has_bounded(node, axes) ? mean_of_input(node, axes) : at_bounds(node);
}

/// Hides what lies past the input's lengths, and gives the pool's true shape.
Index prepare_pool(NodeContext& node, const Window& window, double fill) {
  LengthSpace& space = node.lengths.space;
  require(node.lengths.licence.has_fixed_pads, "its padding depends on a bounded length\nexport it with explicit pads");
  const Index input = node.lengths.shape_of(node.input(0));
  Index shape = input;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const Scalar length = input[axis + 2];
    const int64_t stride = window.strides[axis];
    Window rounded = window;
    if (node.flag("ceil_mode")) rounded.pads_end[axis] += stride - 1;
    shape[axis + 2] = window_count(space, rounded, axis, length);
    // No window starts in the end padding.
    if (node.flag("ceil_mode"))
      shape[axis + 2] = minimum(shape[axis + 2], -space.quotient(-(length + window.pads_begin[axis]), stride));
  }
  node.replace_input(0, node.lengths.masked(node.input(0), input, axis_range(2, node.rank(0)), fill));
  return shape;
}

ValueId import_extreme_pool(NodeContext& node, Importer at_bounds, double fill) {
  require(!node.wants_output(1), "its indices are not supported with a bounded axis");
  if (!has_bounded(node, axis_range(2, node.rank(0)))) return at_bounds(node);
  const Index shape = prepare_pool(node, read_pool_window(node).declared, fill);
  const ValueId result = at_bounds(node);
  node.lengths.accept();
  return node.lengths.declare(result, shape);
}

ValueId import_max_pool(NodeContext& node, Importer at_bounds) {
  return import_extreme_pool(node, at_bounds, -HUGE_VAL);
}
ValueId import_lp_pool(NodeContext& node, Importer at_bounds) { return import_extreme_pool(node, at_bounds, 0); }

ValueId import_average_pool(NodeContext& node, Importer at_bounds) {
  if (!has_bounded(node, axis_range(2, node.rank(0)))) return at_bounds(node);
  const auto [declared, window] = read_pool_window(node);
  const bool counts_pads = node.flag("count_include_pad");
  const Index shape = prepare_pool(node, declared, 0);
  const ValueId sums = node.graph.add(Pool{Combiner::Sum, window}, {node.input(0)}, compute_type(node.type(0)));
  node.lengths.declare(sums, shape);
  BoundedMap map(node, shape);
  Scalar result = map.read(sums, map.coords());
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const auto place = static_cast<int64_t>(axis + 2);
    const Scalar start = map.coord(place) * window.strides[axis] - window.pads_begin[axis];
    const auto taps_before = [&](Scalar end) {
      return clamp(-map.quotient(start - end, window.dilations[axis]), 0, window.size[axis]);
    };
    const Scalar end = map.of(node.lengths.length(node.input(0), place)) + (counts_pads ? declared.pads_end[axis] : 0);
    const Scalar count = counts_pads ? taps_before(end) : taps_before(end) - taps_before(map.integer(0));
    result = result / cast(count, result.type());
  }
  return map.add(result, node.type(0));
}

/// The layer runs at its bounds, and each sequence stops at the true length.
ValueId import_recurrent(NodeContext& node, Importer at_bounds) {
  constexpr int kLengths = 4;
  constexpr int kHidden = 5;
  constexpr int kCell = 6;
  Tracker& tracker = node.lengths;
  require(node.rank(0) == 3, "X must have three axes");
  const int64_t time = node.flag("layout") ? 1 : 0;
  const Index x = tracker.shape_of(node.input(0));
  for (int input = 0; input < node.input_count(); ++input) {
    if (!node.has_input(input)) continue;
    const int64_t batch = input == kLengths ? 0 : input == 0 || input == kHidden || input == kCell ? 1 - time : -1;
    if (batch >= 0 && batch < node.rank(input))
      tracker.space.unify(x[1 - time], tracker.length(node.input(input), batch));
    for (const int64_t axis : tracker.bounded_axes(node.input(input)))
      require(axis == batch || (input == 0 && axis == time), "only its batch and its sequence may be bounded");
  }
  BoundedMap map(node, {x[1 - time]});
  Scalar length = map.of(x[time]);
  if (node.has_input(kLengths)) {
    const Scalar given = cast(map.read(node.input(kLengths)), DType::I64);
    length = select(map.coord(0) < map.of(x[1 - time]), select(given <= length, given, -1), 0);
  }
  node.replace_input(kLengths, map.add(length, DType::I32));
  node.replace_input(0, tracker.masked(node.input(0), x, {time}, 0));
  const ValueId y = at_bounds(node);
  tracker.accept();
  for (int output = 0; output < node.output_count(); ++output) {
    const ValueId value = output == 0 ? y : node.output(output).value;
    if (value == kNoValue) continue;
    Index shape = tracker.shape_of(value);
    shape[time == 1 ? 0 : output == 0 ? 2 : 1] = x[1 - time];
    if (output == 0) shape[time] = x[time];
    tracker.declare(value, shape);
  }
  return y;
}

/// A frame's transform reads that frame alone.
ValueId import_stft(NodeContext& node, Importer at_bounds) {
  Tracker& tracker = node.lengths;
  const Index signal = tracker.shape_of(node.input(0));
  require(node.has_input(2) || node.has_input(3), "with a bounded axis, it needs a window or a frame length");
  require(node.rank(0) < 3 || !tracker.is_bounded(node.input(0), 2), "only its batch and its samples may be bounded");
  require(!node.has_input(2) || !tracker.is_bounded(node.input(2)), "its window must have a fixed length");
  const int64_t step = node.constant_scalar(1, "frame step").integer(0);
  const int64_t length =
      node.has_input(3) ? node.constant_scalar(3, "frame length").integer(0) : element_count(node.shape(2));
  const ValueId result = at_bounds(node);
  tracker.accept();
  Index shape = tracker.shape_of(result);
  shape[0] = signal[0];
  shape[1] = window_count(tracker.space, {{length}, {step}, {1}, {0}, {0}}, 0, signal[1]);
  return tracker.declare(result, shape);
}

constexpr BoundedRule kRules[] = {
    {"AveragePool", import_average_pool},
    {"GRU", import_recurrent},
    {"GlobalAveragePool", import_global_average_pool},
    {"LSTM", import_recurrent},
    {"LpPool", import_lp_pool},
    {"MaxPool", import_max_pool},
    {"RNN", import_recurrent},
    {"ReduceMean", import_reduce_mean},
    {"Resize", import_bounded_resize, 1, "3", false},
    {"STFT", import_stft},
    {"Upsample", import_bounded_resize},
};

}  // namespace

std::span<const BoundedRule> bounded_window_rules() { return kRules; }

}  // namespace smelt::importer
