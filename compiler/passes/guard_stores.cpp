#include <algorithm>

#include "compiler/ir/lengths.h"
#include "compiler/passes/passes.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

using Update = Lengths::State::Update;

class StoreGuard {
 public:
  explicit StoreGuard(Graph& graph) : graph_(graph), uses_(graph), lengths_(*graph.lengths) {}

  void run() {
    for (size_t output = 0; output < lengths_.caller_outputs(); ++output) keep_to_true_size(output);
    for (Lengths::State& state : lengths_.states) {
      if (state.output) update_in_place(state);
    }
    if (lengths_.has_report()) keep_failed_check();
    graph_.lengths = std::make_shared<const Lengths>(std::move(lengths_));
  }

 private:
  Scalar read(MapBuilder& map, const Lengths::Formula& formula) const {
    return read_formula(map, graph_.inputs.back().value, formula);
  }

  void replace(Node& node, MapBuilder& map, Scalar result, Scalar guard) {
    graph_.current_origins = node.origins;
    node = map.make_node(result, node.output());
    Expr expr = map.finish(guard);
    for (Instr& instr : expr.code) {
      if (instr.op != Op::Load) continue;
      const auto value = static_cast<ValueId>(instr.integer);
      instr.integer = std::ranges::find(node.inputs, value) - node.inputs.begin();
      if (instr.integer == std::ssize(node.inputs)) node.inputs.push_back(value);
    }
    node.as<Map>()->guard = std::move(expr);
  }

  void keep_to_true_size(size_t output) {
    ValueId& value = graph_.outputs[output].value;
    Lengths::TrueShape shape = lengths_.outputs[output];
    while (!shape.empty() && shape.back().result().op == Op::Constant) shape.pop_back();
    if (shape.empty() || graph_[value].size() == 0) return;
    int producer = uses_.producer(value);
    if (producer == Uses::kNone || !graph_.nodes[producer].is<Map>()) {
      value = copy(graph_, value, graph_[value].type);
      producer = static_cast<int>(graph_.nodes.size()) - 1;
    }
    MapBuilder map(graph_, graph_[value].shape);
    Scalar position = map.integer(0);
    Scalar count = map.integer(1);
    int64_t most = 1;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      position = position * map.domain()[axis] + map.coord(axis);
      count = clamp(count * read(map, shape[axis]), 0, most = checked_mul(most, map.domain()[axis]));
    }
    Node& node = graph_.nodes[producer];
    replace(node, map, map.inline_map(node, map.coords()), position < count);
  }

  /// A run that passes must not hide an earlier one that failed, and that the host has not yet asked about.
  void keep_failed_check() {
    Node& node = graph_.nodes[uses_.producer(graph_.outputs.back().value)];
    MapBuilder map(graph_, graph_[node.output()].shape);
    const Scalar element = map.inline_map(node, map.coords());
    replace(node, map, element, map.coord(0) > 0 || element > 0);
  }

  /// The values that a Scalar reads.
  static std::vector<ValueId> sources(Scalar scalar) {
    std::vector<ValueId> values;
    for (const Instr& instr : scalar.builder->finish(scalar).code) {
      if (instr.op == Op::Load) values.push_back(static_cast<ValueId>(instr.integer));
    }
    return values;
  }

  /// Where the next value is `select(condition, old, new)` or the reverse, only the new part is stored.
  void update_in_place(Lengths::State& state) {
    const ValueId old = graph_.inputs[state.input].value;
    const int producer = uses_.producer(graph_.outputs[*state.output].value);
    if (producer == Uses::kNone || !graph_.nodes[producer].is<Map>() || graph_[old].size() == 0) return;
    Node& node = graph_.nodes[producer];
    MapBuilder map(graph_, graph_[node.output()].shape);
    const Scalar unchanged = map.read(old, map.coords());
    const Instr choice = map.inline_map(node, map.coords()).instr();
    if (choice.op != Op::Select || (choice.args[1] != unchanged.id && choice.args[2] != unchanged.id)) return;
    const bool keeps_first = choice.args[1] == unchanged.id;
    const Scalar condition{&map, choice.args[0]};
    const Scalar fresh{&map, choice.args[keeps_first ? 2 : 1]};
    // A guard reads from memory, so what it reads must not be a result that the Map's step might keep to itself.
    const auto is_unsuited = [&](ValueId id) {
      return id == old || (uses_.producer(id) != Uses::kNone && !graph_.nodes[uses_.producer(id)].is<Map>());
    };
    if (std::ranges::count(sources(fresh), old) > 0 || std::ranges::any_of(sources(condition), is_unsuited)) return;

    Scalar guard = keeps_first ? !condition : condition;
    bool appends = false;
    for (int64_t axis = 0; axis < graph_[old].rank(); ++axis) {
      const Scalar was_there = map.coord(axis) < read(map, lengths_.inputs[state.input][axis]);
      appends = appends || (keeps_first && was_there.id == condition.id);
      guard = guard && map.coord(axis) < read(map, lengths_.outputs[*state.output][axis]);
    }
    if (!appends && uses_.sole_consumer(old) != producer) return;
    replace(node, map, fresh, guard);
    state.update = appends ? Update::Append : Update::InPlace;
  }

  Graph& graph_;
  Uses uses_;
  Lengths lengths_;
};

}  // namespace

Graph guard_stores(Graph graph) {
  if (graph.lengths) StoreGuard(graph).run();
  return graph;
}

}  // namespace smelt
