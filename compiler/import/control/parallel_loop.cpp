// A loop whose turns only add to its results is imported once, for a turn whose number is a measure. Then each node
// that depends on that number gets a leading axis of all turns. Mask R-CNN pastes its masks in such a loop.

#include <algorithm>
#include <unordered_map>

#include "compiler/import/control/loops.h"
#include "compiler/import/helpers.h"
#include "compiler/import/onnx_model.h"

namespace smelt::importer {
namespace {

int64_t count_readers(const OnnxGraph& body, const std::string& name) {
  int64_t count = std::ranges::count(body.outputs, name, &DeclaredPort::name);
  for (const OnnxNode& node : body.nodes) {
    count += std::ranges::count(node.inputs, name);
    for (const OnnxAttribute& each : node.attributes)
      count += each.graph ? std::ranges::count(each.graph->captures, name) : 0;
  }
  return count;
}

/// Whether all that a body does with a carried value is to give it back with more rows.
bool only_appends(const OnnxGraph& body, size_t carried) {
  if (carried + 2 >= body.inputs.size() || carried + 1 >= body.outputs.size()) return false;
  const std::string& before = body.inputs[carried + 2].name;
  const std::string& after = body.outputs[carried + 1].name;
  const auto joins = [&](const OnnxNode& node) {
    return node.full_type() == "Concat" && node.inputs.size() > 1 && node.inputs[0] == before &&
           node.outputs == std::vector{after} && node.attributes.size() == 1 && node.attributes[0].integers == Dims{0};
  };
  return std::ranges::any_of(body.nodes, joins) && count_readers(body, before) == 1 && count_readers(body, after) == 1;
}

/// Gives nodes a leading axis.
class Batcher {
 public:
  Batcher(Graph& graph, ValueId turn, int64_t turns) : graph_(graph), turns_(turns) {
    MapBuilder map(graph, {turns});
    batched_[turn] = map.add(map.coord(0), DType::I32);
  }

  /// Returns whether it could.
  bool add(Node node) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return batched_.contains(id); })) return true;
    graph_.current_origins = node.origins;
    if (node.is<Map>()) {
      add_map(node);
      return true;
    }
    const auto shift = [](auto& op) {
      if constexpr (requires { op.axes; }) std::ranges::for_each(op.axes, [](int64_t& axis) { ++axis; });
      if constexpr (requires { op.axis; }) ++op.axis;
      return requires { op.axes; } || requires { op.axis; };
    };
    if (!std::visit(shift, node.op)) return false;
    for (ValueId& input : node.inputs) input = of(input);
    const std::vector<ValueId> results = graph_.add_node(node.op, node.inputs, graph_[node.output()].type);
    for (size_t at = 0; at < results.size(); ++at) batched_[node.outputs[at]] = results[at];
    return true;
  }

  /// A value for all turns.
  ValueId of(ValueId value) {
    return batched_.contains(value) ? batched_.at(value)
                                    : broadcast(graph_, value, joined({{turns_}, graph_[value].shape}));
  }

 private:
  void add_map(const Node& node) {
    MapBuilder map(graph_, joined({{turns_}, graph_[node.output()].shape}));
    const auto read = [&](int64_t input, Index index) {
      const auto found = batched_.find(node.inputs[input]);
      if (found == batched_.end()) return map.read(node.inputs[input], index);
      index.insert(index.begin(), map.coord(0));
      return map.read(found->second, index);
    };
    const Scalar element = map.splice(node.as<Map>()->expr, tail(map.coords(), 1), read).back();
    const ValueId result = batched_[node.output()] = map.add(element, graph_[node.output()].type);
    graph_[result].is_measure = graph_[node.output()].is_measure;
  }

  Graph& graph_;
  int64_t turns_;
  std::unordered_map<ValueId, ValueId> batched_;
};

/// The body, imported for one turn.
struct Turn {
  ValueId number;
  std::vector<ValueId> results;  ///< What it adds to each carried value, and then its scan outputs.
  ValueId verdict;
};

/// Nothing unless the results' shapes are the same in every turn, and the loop never ends early.
std::optional<Turn> import_turn(NodeContext& node, Scalar trips) {
  Graph& graph = node.graph;
  Tracker& tracker = node.lengths;
  const size_t coordinates = tracker.space.domain().size();
  const size_t checks = tracker.space.checks.size();
  const int64_t streams = tracker.stream_count();
  // The formula only keeps it from being a constant: the Batcher replaces it.
  const Scalar number =
      tracker.stored(tracker.stored(trips, {0, LengthSpace::bound(trips)}), {0, LengthSpace::bound(trips) - 1});
  Turn turn{tracker.space.value_of(tracker.space.measures_in(number)[0]).value()};
  Branch branch(node, number < trips);
  std::vector<Operand> inputs{{tracker.add_elements({number}, {}, DType::I64)},
                              {graph.add_constant(Tensor::of_integers(DType::Bool, {}, {1}))}};
  for (int index = 2; index < node.input_count(); ++index) {
    Index shape = tracker.shape_of(node.input(index));
    shape[0] = tracker.space.integer(0);
    inputs.push_back({tracker.declare(graph.add_constant(Tensor(node.type(index), Tracker::bounds_of(shape))), shape)});
  }
  const std::vector<Operand> outputs = branch.run("body", inputs);
  require(outputs.size() + 1 >= inputs.size(), "its body gives too few outputs");
  if (node.has_input(1) && LengthSpace::number(condition_of(node, tensor_of(outputs[0]))) != 1) return std::nullopt;
  for (size_t at = 1; at < outputs.size(); ++at) {
    ValueId result = tensor_of(outputs[at]);
    if (at + 1 < inputs.size()) {
      if (tracker.is_bounded(result, 0)) return std::nullopt;
      // The Concat has made runs check that its parts fit.
      Index shape = tracker.shape_of(inputs[at + 1].value);
      shape[0] = tracker.length(result, 0);
      BoundedMap map(node, shape);
      result = map.add(map.read(result, map.coords()), graph[result].type);
    }
    if (has_later_measures(tracker, result, coordinates)) return std::nullopt;
    turn.results.push_back(result);
  }
  turn.verdict = tracker.verdict(checks, graph.add_constant(Tensor(DType::I32, {})));
  return tracker.stream_count() == streams ? std::optional(turn) : std::nullopt;
}

/// The first `trips` of a batched result, one after another along its first axis or along a new one.
ValueId line_up(NodeContext& node, ValueId batched, Index shape, Scalar trips, bool has_new_axis) {
  const int64_t rows = has_new_axis ? 1 : LengthSpace::bound(shape[0]);
  if (has_new_axis) shape.insert(shape.begin(), trips);
  shape[0] = trips * rows;
  BoundedMap map(node, shape);
  Index index = map.coords();
  if (!has_new_axis && rows > 0) index[0] = map.remainder(index[0], rows);
  if (!has_new_axis) index.insert(index.begin(), map.quotient(map.coord(0), std::max<int64_t>(rows, 1)));
  return map.add(map.read(batched, index), node.graph[batched].type);
}

}  // namespace

std::optional<std::vector<Operand>> run_turns_at_once(NodeContext& node, Scalar trips) {
  Graph& graph = node.graph;
  Tracker& tracker = node.lengths;
  if (LengthSpace::number(trips)) return std::nullopt;
  for (int index = 2; index < node.input_count(); ++index) {
    if (node.operand(index).value == kNoValue || node.rank(index) == 0 ||
        !only_appends(node.subgraph("body"), index - 2))
      return std::nullopt;
  }
  tracker.catch_up();
  const size_t first_node = graph.nodes.size();
  const size_t checks = tracker.space.checks.size();
  const std::optional<Turn> turn = import_turn(node, trips);
  tracker.catch_up();
  const std::vector<Origin> origins = graph.current_origins;
  std::optional<Batcher> batcher;
  if (turn) batcher.emplace(graph, turn->number, LengthSpace::bound(trips));
  const bool is_batched = turn && std::ranges::all_of(tail(graph.nodes, static_cast<int64_t>(first_node)),
                                                      [&](const Node& inner) { return batcher->add(inner); });
  graph.current_origins = origins;
  tracker.accept();
  if (!is_batched) {
    tracker.space.checks.resize(checks);
    return std::nullopt;
  }
  tracker.add_verdict(reshape(graph, graph.add(Reduce{Combiner::Max, {0}}, {batcher->of(turn->verdict)}), {}));

  std::vector<Operand> outputs;
  for (const ValueId result : turn->results) {
    const int carried = static_cast<int>(outputs.size()) + 2;
    const ValueId batched = batcher->of(result);
    tracker.accept();
    const ValueId all = line_up(node, batched, tracker.shape_of(result), trips, carried >= node.input_count());
    outputs.push_back({carried < node.input_count() ? concatenate(graph, {node.input(carried), all}, 0) : all});
    tracker.catch_up();
  }
  return outputs;
}

}  // namespace smelt::importer
