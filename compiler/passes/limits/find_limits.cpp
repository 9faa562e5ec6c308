#include <algorithm>
#include <ranges>

#include "compiler/ir/lengths.h"
#include "compiler/passes/limits/reach.h"
#include "compiler/passes/passes.h"

namespace smelt {
namespace {

/// Every block of a kernel works a limit's length out, so a longer formula is dropped.
constexpr size_t kMostInstructions = 24;

Shape dimension_extents(const Lengths& lengths) {
  Shape extents = lengths.bounds();
  for (int64_t& extent : extents) ++extent;
  return extents;
}

/// Works back from the outputs. Leaving a limit out is always right: it only costs time.
class LimitFinder {
 public:
  explicit LimitFinder(Graph& graph)
      : graph_(graph), formulas_(dimension_extents(*graph.lengths)), needed_(graph.values.size()) {}

  void run() {
    find_largest_elements();
    for (size_t output = 0; output < graph_.outputs.size(); ++output) need_output(output);
    for (const Node& node : graph_.nodes | std::views::reverse) {
      const ValueId result = node.output();
      LimitSet limits = node.outputs.size() == 1 ? needed_[result].value_or(LimitSet()) : LimitSet();
      if (node.is<Map>()) {
        if (graph_[result].size() == 0) continue;
        MapReach reach(graph_, node, formulas_, largest_);
        LimitSet stored = reach.stored_part();
        stored.merge(limits);
        limits = record(graph_[result], std::move(stored));
        for (const auto& [input, part] : reach.read_parts(limits)) need(input, part);
      } else {
        limits = record(graph_[result], std::move(limits));
        for (size_t at = 0; at < node.inputs.size(); ++at)
          need(node.inputs[at], std::visit([&](const auto& op) { return part_of(op, node, at, limits); }, node.op));
      }
    }
  }

 private:
  void find_largest_elements() {
    for (const Node& node : graph_.nodes) {
      if (!node.is<Map>() || is_float(graph_[node.output()].type) || graph_[node.output()].size() == 0) continue;
      if (const std::optional<Scalar> largest = MapReach(graph_, node, formulas_, largest_).largest_element())
        largest_[node.output()] = *largest;
    }
  }

  /// A caller's output is packed, so only its guard knows its end.
  void need_output(size_t output) {
    const ValueId value = graph_.outputs[output].value;
    LimitSet limits;
    for (int64_t axis = 0; output >= graph_.lengths->caller_outputs() && axis < graph_[value].rank(); ++axis) {
      limits[{axis, graph_[value].shape[axis]}] =
          formulas_.splice(graph_.lengths->outputs[output][axis], formulas_.coords(), {}).back();
    }
    need(value, limits);
  }

  /// A value is needed wherever any of its readers needs it.
  void need(ValueId value, const LimitSet& part) {
    std::optional<LimitSet>& known = needed_[value];
    if (!known) known = part;
    std::erase_if(*known, [&](const auto& limit) { return !part.contains(limit.first); });
    for (auto& [place, length] : *known) length = larger(length, part.at(place));
    std::erase_if(*known, [&](const auto& limit) {
      return graph_[value].size() == 0 || limit.second.instr().op == Op::Constant ||
             formulas_.finish(limit.second).code.size() > kMostInstructions;
    });
  }

  /// Gives the limits that it kept, so that a value which has none is right throughout.
  LimitSet record(Value& value, LimitSet limits) {
    Index bounds;
    for (const int64_t bound : graph_.lengths->bounds()) bounds.push_back(formulas_.integer(bound));
    value.limits.clear();
    std::erase_if(limits, [&](const auto& limit) {
      const auto [axis, period] = limit.first;
      const Range at_bounds = formulas_.splice(formulas_.finish(limit.second), bounds, {}).back().instr().range;
      if (at_bounds.min != at_bounds.max) return true;
      const Scalar raised = limit.second + std::max<int64_t>(period - at_bounds.min, 0);
      if (period == 1 || raised.instr().range.min >= period) return true;
      value.limits.push_back({axis, period, formulas_.finish(raised)});
      return false;
    });
    return limits;
  }

  /// The result's limits along the axes that an operand shares with it, and does not broadcast along.
  template <typename Predicate>
  LimitSet shared(const Node& node, size_t at, LimitSet limits, Predicate is_shared) const {
    std::erase_if(limits, [&](const auto& limit) {
      const int64_t axis = limit.first.first;
      return !is_shared(axis) || graph_[node.inputs[at]].shape[axis] != graph_[node.output()].shape[axis];
    });
    return limits;
  }

  LimitSet under_windows(const Window& window, bool transposed, const Node& node, const LimitSet& limits) {
    LimitSet part = shared(node, 0, limits, [](int64_t axis) { return axis == 0; });
    for (size_t i = 0; i < window.size.size(); ++i) {
      const auto axis = static_cast<int64_t>(i + 2);
      const auto whole = limits.find({axis, graph_[node.output()].shape[axis]});
      if (whole == limits.end()) continue;
      const Scalar last = whole->second - 1;
      part[{axis, graph_[node.inputs[0]].shape[axis]}] =
          transposed ? formulas_.quotient(last + window.pads_begin[i], window.strides[i]) + 1
                     : last * window.strides[i] + (window.reach(i) - window.pads_begin[i]);
    }
    return part;
  }

  /// What an operation needs of its operand number `at`, for the results within `limits`.
  LimitSet part_of(const Conv& conv, const Node& node, size_t at, const LimitSet& limits) {
    return at == 0 ? under_windows(conv.window, conv.transposed, node, limits) : LimitSet();
  }

  LimitSet part_of(const Pool& pool, const Node& node, size_t /*at*/, const LimitSet& limits) {
    return under_windows(pool.window, false, node, limits);
  }

  LimitSet part_of(const MatMul& /*matmul*/, const Node& node, size_t at, const LimitSet& limits) {
    const int64_t contracted = graph_[node.output()].rank() - (at == 0 ? 1 : 2);
    return shared(node, at, limits, [&](int64_t axis) { return at < 2 && axis != contracted; });
  }

  LimitSet part_of(const Attention& attention, const Node& node, size_t at, const LimitSet& limits) {
    const bool has_keys = at == 1 || at == 2;
    // Kernels choose their steps by the ranges of a whole block of queries.
    if (attention.has_key_ranges && at + 1 == node.inputs.size()) return {};
    LimitSet part = shared(node, at, limits, [&](int64_t axis) { return axis == 0 || (axis < 3 && !has_keys); });
    if (has_keys && attention.has_key_ranges && largest_.contains(node.inputs.back()))
      part[{2, graph_[node.inputs[at]].shape[2]}] = largest_.at(node.inputs.back());
    return part;
  }

  template <typename Other>
  LimitSet part_of(const Other& op, const Node& node, size_t at, const LimitSet& limits) {
    if constexpr (requires { op.axes; }) {
      return shared(node, at, limits, [&](int64_t axis) { return std::ranges::count(op.axes, axis) == 0; });
    } else if constexpr (requires { op.axis; }) {
      return shared(node, at, limits, [&](int64_t axis) { return axis != op.axis; });
    } else {
      return {};
    }
  }

  Graph& graph_;
  ExprBuilder formulas_;
  std::map<ValueId, Scalar> largest_;
  std::vector<std::optional<LimitSet>> needed_;  ///< Nothing until a first reader is seen.
};

}  // namespace

Graph find_limits(Graph graph) {
  if (graph.lengths && !graph.lengths->dimensions.empty()) LimitFinder(graph).run();
  return graph;
}

}  // namespace smelt
