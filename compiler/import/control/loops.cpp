// Loops are unrolled. One whose end depends on the data is unrolled to its limit, with a gate for each turn.

#include "compiler/import/control/loops.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/import/helpers.h"

namespace smelt::importer {
namespace {

/// A loop that may take more turns than this needs a --bound, unless their number is known.
constexpr int64_t kMostUnboundedTurns = 1024;
constexpr int64_t kGuessedTurns = 32;

/// The values that a body hands from one iteration to the next, and those that it emits in each.
struct Iterations {
  std::vector<Operand> carried;
  std::vector<std::vector<ValueId>> emitted;

  void record(const std::vector<Operand>& outputs) {
    require(outputs.size() >= carried.size(), "its body gives too few outputs");
    emitted.resize(outputs.size() - carried.size());
    for (size_t i = 0; i < emitted.size(); ++i) emitted[i].push_back(tensor_of(outputs[carried.size() + i]));
    carried = part(outputs, 0, std::ssize(carried));
  }
};

class Unroller {
 public:
  explicit Unroller(NodeContext& node)
      : node_(node),
        space_(node.lengths.space),
        limit_(std::exchange(space_.subject.bound, std::nullopt)),
        trips_(space_.integer(INT64_MAX)),
        taken_(space_.integer(0)) {
    require(node.has_input(0) || node.has_input(1), "it has neither a trip count nor a condition, so it never ends");
    if (node.has_input(0)) {
      require(node.graph[node.input(0)].size() == 1, "its trip count must be one number, not {}",
              format_shape(node.shape(0)));
      trips_ = integers_from(node, 0, "trip count").value()[0];
    }
    // The condition is carried like the other values.
    iterations_.carried.push_back(
        {node.has_input(1) ? node.input(1) : node.graph.add_constant(Tensor::of_integers(DType::Bool, {}, {1}))});
    for (int index = 2; index < node.input_count(); ++index) iterations_.carried.push_back(node.operand(index));
    goes_on_ = asks_to_go_on();
    first_inner_measure_ = space_.domain().size();
  }

  std::vector<Operand> run() {
    if (const std::optional<int64_t> trips = LengthSpace::number(trips_)) {
      if (!node_.has_input(1)) node_.check_repeats("body", *trips);
    } else if (LengthSpace::number(goes_on_) == 1) {
      trips_ = bounded_trips();
      if (std::optional<std::vector<Operand>> all = run_turns_at_once(node_, trips_)) {
        if (limit_) space_.require_within_bound(trips_ <= *limit_, too_many_turns());
        return *all;
      }
    }
    for (int64_t trip = 0;; ++trip) {
      const Scalar is_taken = space_.folded(goes_on_ && trips_ > trip);
      if (LengthSpace::number(is_taken) == 0) return outputs(trip);
      if (LengthSpace::number(is_taken) == 1) {
        iterations_.record(node_.run_subgraph("body", inputs(trip)));
        goes_on_ = asks_to_go_on();
        taken_ = space_.integer(trip + 1);
        continue;
      }
      if (!limit_ && LengthSpace::bound(trips_) > kMostUnboundedTurns) ask_for_limit();
      if (limit_ && trip >= *limit_) {
        space_.require_within_bound(!is_taken, too_many_turns());
        return outputs(trip);
      }
      if (run_behind_gate(trip, is_taken)) continue;
      space_.require(!is_taken,
                     fmt::format("at most {} turns, since the next gives scan outputs of another shape", trip));
      return outputs(trip);
    }
  }

 private:
  [[noreturn]] void ask_for_limit() const {
    space_.ask_for_bound("the number of its turns depends on the data, and has no bound", kGuessedTurns);
  }
  std::string too_many_turns() const { return fmt::format("comes from a loop of more than {} turns", limit_.value()); }

  /// It keeps one turn past the limit, to show that a run wanted more.
  Scalar bounded_trips() {
    const Scalar trips = maximum(trips_, 0);
    if (!limit_ && LengthSpace::bound(trips) > kFar / 2) ask_for_limit();
    return space_.settle(limit_ ? minimum(trips, *limit_ + 1) : trips);
  }

  Scalar asks_to_go_on() {
    return node_.has_input(1) ? condition_of(node_, tensor_of(iterations_.carried[0])) : space_.integer(1, DType::Bool);
  }

  std::vector<Operand> inputs(int64_t trip) const {
    std::vector<Operand> operands = iterations_.carried;
    operands.insert(operands.begin(), {integer_constant(node_.graph, {}, {trip})});
    return operands;
  }

  /// False, and as if it had not been called, where no run could take the turn.
  bool run_behind_gate(int64_t trip, Scalar is_taken) {
    const std::vector<Operand> before = iterations_.carried;
    Scalar gate;
    {
      Branch turn(node_, is_taken);
      gate = turn.gate();
      iterations_.record(turn.run("body", inputs(trip)));
      goes_on_ = gate && asks_to_go_on();
    }
    const auto changes_shape = [&](const std::vector<ValueId>& values) {
      return node_.graph[values.back()].shape != node_.graph[values[0]].shape;
    };
    if (std::ranges::any_of(iterations_.emitted, changes_shape)) {
      for (std::vector<ValueId>& values : iterations_.emitted) values.pop_back();
      iterations_.carried = before;
      return false;
    }
    for (size_t at = 1; at < before.size(); ++at)
      iterations_.carried[at] = either(node_, gate, iterations_.carried[at], before[at]);
    for (std::vector<ValueId>& values : iterations_.emitted) {
      require(!has_later_measures(node_.lengths, values.back(), first_inner_measure_),
              "the shape of a scan output depends on the data of its turn");
      BoundedMap map(node_, node_.lengths.shape_of(values.back()));
      values.back() =
          map.add(select(map.of(gate), map.read(values.back(), map.coords()), 0), node_.graph[values.back()].type);
    }
    if (!iterations_.emitted.empty()) taken_ = node_.lengths.stored(select(gate, trip + 1, taken_), {0, trip + 1});
    return true;
  }

  std::vector<Operand> outputs(int64_t trips) {
    std::vector<Operand> results = tail(iterations_.carried, 1);
    require(trips > 0 || std::ssize(results) >= node_.output_count(),
            "it never runs, so its scan outputs have no shape");
    for (const std::vector<ValueId>& values : iterations_.emitted) {
      ValueId all = stack(node_.graph, values, 0);
      if (!LengthSpace::number(taken_)) {
        Index shape = node_.lengths.shape_of(all);
        shape[0] = taken_;
        BoundedMap map(node_, shape);
        all = map.add(map.read(all, map.coords()), node_.graph[all].type);
      }
      results.push_back({all});
    }
    return results;
  }

  NodeContext& node_;
  LengthSpace& space_;
  std::optional<int64_t> limit_;
  Scalar trips_;
  Scalar goes_on_;  ///< Whether all conditions so far held.
  Scalar taken_;    ///< The turns so far.
  Iterations iterations_;
  size_t first_inner_measure_;
};

/// Scan's axes or directions, for `count` inputs or outputs.
Dims scan_settings(NodeContext& node, std::string_view name, size_t count) {
  Dims settings = node.integers(name, Dims(count));
  require(settings.size() == count, "{} must have {} entries", name, count);
  require(name.ends_with("axes") || std::ranges::all_of(settings, [](int64_t each) { return each == 0 || each == 1; }),
          "{} must be 0 or 1", name);
  return settings;
}

}  // namespace

bool has_later_measures(Tracker& tracker, ValueId value, size_t coordinates) {
  return std::ranges::any_of(tracker.shape_of(value), [&](Scalar length) {
    return std::ranges::any_of(tracker.space.measures_in(length),
                               [&](int64_t each) { return std::cmp_greater_equal(each, coordinates); });
  });
}

ValueId import_loop(NodeContext& node) {
  node.ignore({"body"});
  return set_outputs(node, Unroller(node).run());
}

ValueId import_scan(NodeContext& node) {
  Graph& graph = node.graph;
  require(node.version >= 9, "the batched Scan of opset 8 is not supported");
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= node.input_count(), "num_scan_inputs does not fit its inputs");
  const int states = node.input_count() - static_cast<int>(scanned);
  Dims axes = scan_settings(node, "scan_input_axes", scanned);
  const Dims backwards = scan_settings(node, "scan_input_directions", scanned);
  for (int i = 0; i < scanned; ++i) axes[i] = normalise_axis(axes[i], node.rank(states + i));
  const int64_t steps = node.shape(states)[axes[0]];
  for (int i = 0; i < scanned; ++i) {
    require(steps > 0 && node.shape(states + i)[axes[i]] == steps, "the scanned axes must have one positive length");
  }
  node.check_repeats("body", steps);

  Iterations iterations;
  for (int index = 0; index < states; ++index) iterations.carried.push_back(node.operand(index));
  for (int64_t step = 0; step < steps; ++step) {
    std::vector<Operand> inputs = iterations.carried;
    for (int i = 0; i < scanned; ++i) {
      inputs.push_back({pick(graph, node.input(states + i), axes[i], backwards[i] == 1 ? steps - 1 - step : step)});
    }
    iterations.record(node.run_subgraph("body", inputs));
  }
  const Dims output_axes = scan_settings(node, "scan_output_axes", iterations.emitted.size());
  const Dims prepends = scan_settings(node, "scan_output_directions", iterations.emitted.size());
  std::vector<Operand> outputs = iterations.carried;
  for (size_t i = 0; i < iterations.emitted.size(); ++i) {
    std::vector<ValueId>& values = iterations.emitted[i];
    if (prepends[i] == 1) std::ranges::reverse(values);
    outputs.push_back({stack(graph, values, normalise_axis(output_axes[i], graph[values[0]].rank() + 1))});
  }
  return set_outputs(node, outputs);
}

}  // namespace smelt::importer
