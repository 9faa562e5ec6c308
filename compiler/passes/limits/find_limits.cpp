#include <algorithm>

#include "compiler/ir/lengths.h"
#include "compiler/passes/limits/reach.h"
#include "compiler/passes/passes.h"

namespace smelt {
namespace {

/// Every block of a kernel works a limit's length out, so a longer formula is dropped.
constexpr size_t kMostInstructions = 24;

/// The measures whose range is known, each with its producer's position.
std::map<ValueId, int> find_measures(const Graph& graph) {
  std::map<ValueId, int> measures;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    const Value& value = graph[node.output()];
    if (value.is_measure && value.rank() == 0 && node.is<Map>() && node.as<Map>()->expr.result().range.min >= 0)
      measures[node.output()] = index;
  }
  return measures;
}

Shape coordinate_extents(const Graph& graph, const std::map<ValueId, int>& measures) {
  Shape extents = graph.lengths ? graph.lengths->bounds() : Shape();
  for (const auto& [value, producer] : measures)
    extents.push_back(graph.nodes[producer].as<Map>()->expr.result().range.max);
  for (int64_t& extent : extents) ++extent;
  return extents;
}

/// Works back from the outputs. Leaving a limit out is always right: it only costs time.
class LimitFinder {
 public:
  explicit LimitFinder(Graph& graph)
      : graph_(graph),
        producers_(find_measures(graph)),
        formulas_(coordinate_extents(graph, producers_)),
        dimension_count_(std::ssize(formulas_.domain()) - std::ssize(producers_)),
        needed_(graph.values.size()) {
    for (const auto& [value, producer] : producers_) {
      known_.measures[value] = formulas_.coord(dimension_count_ + std::ssize(measures_));
      measures_.push_back(value);
    }
  }

  void run() {
    if (formulas_.domain().empty()) return;
    find_largest_elements();
    for (size_t output = 0; output < graph_.outputs.size(); ++output) need_output(output);
    for (int index = static_cast<int>(graph_.nodes.size()) - 1; index >= 0; --index) {
      const Node& node = graph_.nodes[index];
      const ValueId result = node.output();
      const bool is_whole = node.outputs.size() > 1 || graph_[result].is_measure;
      LimitSet limits = is_whole ? LimitSet() : needed_[result].value_or(LimitSet());
      if (node.is<Map>()) {
        if (graph_[result].size() == 0) continue;
        MapReach reach(graph_, node, formulas_, known_);
        LimitSet stored = reach.stored_part();
        stored.merge(limits);
        limits = record(index, std::move(stored));
        for (const auto& [input, part] : reach.read_parts(limits)) need(input, part);
      } else {
        need_operands(node, record(index, std::move(limits)));
      }
    }
  }

 private:
  void find_largest_elements() {
    for (const Node& node : graph_.nodes) {
      if (!node.is<Map>() || is_float(graph_[node.output()].type) || graph_[node.output()].size() == 0) continue;
      if (const std::optional<Scalar> largest = MapReach(graph_, node, formulas_, known_).largest_element())
        known_.largest[node.output()] = *largest;
    }
  }

  /// A caller's output is packed, so only its guard knows its end.
  void need_output(size_t output) {
    const ValueId value = graph_.outputs[output].value;
    LimitSet limits;
    const bool is_state = graph_.lengths && output >= graph_.lengths->caller_outputs();
    for (int64_t axis = 0; is_state && axis < graph_[value].rank(); ++axis) {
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

  /// Integers stay right behind a gate, since kernels trust them as indices and counts.
  void need_operands(const Node& node, LimitSet limits) {
    const auto gate = limits.extract(kGate);
    for (size_t at = 0; at < node.inputs.size(); ++at) {
      LimitSet part = std::visit([&](const auto& op) { return part_of(op, node, at, limits); }, node.op);
      if (gate && is_float(graph_[node.inputs[at]].type) && !node.is<Custom>()) part[kGate] = gate.mapped();
      need(node.inputs[at], part);
    }
  }

  /// Nothing unless the length is a formula of the dimensions alone, or of one measure that precedes the node.
  std::optional<Limit> limit_of(std::pair<int64_t, int64_t> place, Scalar length, int node) const {
    Limit limit{std::max<int64_t>(place.first, 0), place.second, formulas_.finish(length)};
    const Dims coordinates = coordinates_of(limit.length);
    if (std::ranges::all_of(coordinates, [&](int64_t each) { return each < dimension_count_; })) return limit;
    if (coordinates.size() > 1) return std::nullopt;
    limit.measure = measures_[coordinates[0] - dimension_count_];
    std::ranges::find(limit.length.code, Op::Coord, &Instr::op)->integer = 0;
    return producers_.at(limit.measure) < node ? std::optional(limit) : std::nullopt;
  }

  /// Gives the limits that it kept, so that a value which has none is right throughout.
  LimitSet record(int node, LimitSet limits) {
    Value& value = graph_[graph_.nodes[node].output()];
    Index bounds;
    for (const int64_t extent : formulas_.domain()) bounds.push_back(formulas_.integer(extent - 1));
    value.limits.clear();
    std::erase_if(limits, [&](const auto& entry) {
      const auto [place, length] = entry;
      const int64_t period = place.second;
      const Range at_bounds = formulas_.splice(formulas_.finish(length), bounds, {}).back().instr().range;
      if (at_bounds.min != at_bounds.max) return true;
      const Scalar raised = length + std::max<int64_t>(period - at_bounds.min, 0);
      if ((period == 1 && place != kGate) || raised.instr().range.min >= period) return true;
      const std::optional<Limit> limit = limit_of(place, raised, node);
      if (limit && value.rank() > 0) value.limits.push_back(*limit);
      return !limit;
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
    if (has_keys && attention.has_key_ranges && known_.largest.contains(node.inputs.back()))
      part[{2, graph_[node.inputs[at]].shape[2]}] = known_.largest.at(node.inputs.back());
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
  std::map<ValueId, int> producers_;  ///< Of the measures.
  ExprBuilder formulas_;
  int64_t dimension_count_;
  std::vector<ValueId> measures_;  ///< In the order of their coordinates.
  Knowledge known_;
  std::vector<std::optional<LimitSet>> needed_;  ///< Nothing until a first reader is seen.
};

}  // namespace

Graph find_limits(Graph graph) {
  LimitFinder(graph).run();
  return graph;
}

}  // namespace smelt
