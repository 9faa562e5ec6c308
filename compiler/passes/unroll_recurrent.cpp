#include <algorithm>
#include <utility>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/recurrent_sizes.h"
#include "compiler/ir/tape.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// The weights of one direction that a cluster's registers hold. With more, each sample reads them all at each time.
constexpr int64_t kMostWeightsOnChip = int64_t{4} * 288 * 288;
/// With that many weights, the recurrent kernel takes these samples through one time as fast as separate steps would.
constexpr int64_t kSamplesInOneTurn = 128;
constexpr int64_t kMostTimes = 4096;
/// One multiprocessor takes about as long to read this many as two launches take.
constexpr int64_t kMostWeightsForOneBlock = int64_t{1} << 17;

/// 0 for a layer that cannot be unrolled.
double weights_of(const Graph& graph, const Node& node) {
  const Shape& y = graph[node.output()].shape;
  const bool can_unroll = graph[node.output()].size() > 0 && y[0] <= kMostTimes;
  return can_unroll ? static_cast<double>(node.as<Recurrent>()->gate_count() * y[3] * y[3]) : 0;
}

bool is_worth_unrolling(const Graph& graph, const Node& node) {
  const Shape& y = graph[node.output()].shape;
  const double turns = std::max(static_cast<double>(y[1] * y[2]) / kSamplesInOneTurn, 1.0);
  return weights_of(graph, node) * turns > kMostWeightsOnChip;
}

/// All directions advance together, as the groups of a 1x1 Conv, so every value of a turn is [B, D * n, 1]. Turn s is
/// time s, or time T - 1 - s in reverse.
class Unroller {
 public:
  Unroller(Graph& graph, const Node& node)
      : graph_(graph),
        node_(node),
        op_(*node.as<Recurrent>()),
        type_(graph[node.output()].type),
        times_(graph[node.output()].shape[0]),
        directions_(graph[node.output()].shape[1]),
        batch_(graph[node.output()].shape[2]),
        hidden_(graph[node.output()].shape[3]) {}

  std::vector<ValueId> run() {
    const int64_t gates = op_.gate_count();
    const int64_t early_gates = resets_first() ? 2 : gates;
    early_layer_ = layer(0, early_gates);
    if (resets_first()) late_layer_ = layer(early_gates, 1);
    const ValueId projections = projections_by_turn();
    const std::optional<ValueId> masks = masks_by_turn();

    state_ = initial(Recurrent::kHidden, type_);
    if (has_memory()) memory_ = initial(is_lstm() ? Recurrent::kCell : Recurrent::kHidden, compute_type(type_));
    std::vector<ValueId> states;
    for (int64_t turn = 0; turn < times_; ++turn) {
      projection_ = part(projections, turn);
      if (masks) mask_ = part(*masks, turn);
      advance();
      states.push_back(state_);
    }

    std::vector<ValueId> results{sequence(graph_.add(Concat{0}, states)), last(state_, node_.outputs[1])};
    if (is_lstm()) results.push_back(last(memory_, node_.outputs[2]));
    return results;
  }

 private:
  /// Builds the Map that gives a number for each hidden unit, in the turn in hand.
  class Unit : public MapBuilder {
   public:
    explicit Unit(const Unroller& owner)
        : MapBuilder(owner.graph_, {owner.batch_, owner.directions_ * owner.hidden_, 1}),
          sample(coords()[0]),
          direction(coords()[1] / owner.hidden_),
          place(binary(Op::Rem, coords()[1], owner.hidden_)),
          owner_(owner) {}

    Scalar gate(ValueId gates, int64_t number) {
      const int64_t each = owner_.graph_[gates].shape[1] / owner_.directions_;
      return read(gates, {sample, direction * each + number * owner_.hidden_ + place, integer(0)});
    }
    Scalar input(int64_t number) { return gate(owner_.projection_, number); }
    Scalar sum(int64_t number) { return input(number) + gate(owner_.product_, number); }

    /// ONNX's f, g or h.
    Scalar activate(size_t role, Scalar x) {
      return owner_.by_direction(direction, [&](const Recurrent::Direction& own) {
        return splice(own.activations[role], {}, [&](int64_t, const Index&) { return x; }).back();
      });
    }

    /// Gate 0, 1 or 2 of an LSTM, whose peephole sees `cell`.
    Scalar opening(int64_t number, Scalar cell) {
      const std::vector<ValueId>& inputs = owner_.node_.inputs;
      if (inputs.size() <= Recurrent::kPeepholes) return activate(0, sum(number));
      const Scalar peephole = read(inputs[Recurrent::kPeepholes], {direction, number * owner_.hidden_ + place});
      return activate(0, sum(number) + peephole * cell);
    }

    /// The value that follows `before`: `next`, for the samples that have not ended.
    ValueId update(ValueId before, Scalar next) {
      if (owner_.mask_) next = select(read(*owner_.mask_, {sample, direction, integer(0)}), next, read(before));
      return add(next, owner_.graph_[before].type);
    }

    Scalar sample;
    Scalar direction;
    Scalar place;

   private:
    const Unroller& owner_;
  };

  bool is_lstm() const { return op_.cell == Recurrent::Cell::Lstm; }
  bool is_gru() const { return op_.cell == Recurrent::Cell::Gru; }
  bool resets_first() const { return is_gru() && !op_.linear_before_reset; }
  /// What a cell carries over is never rounded to 16 bits, or small changes to it would be lost.
  bool has_memory() const { return is_lstm() || (is_gru() && is_half(type_)); }

  Scalar by_direction(Scalar direction, const std::function<Scalar(const Recurrent::Direction&)>& of) const {
    const Scalar first = of(op_.directions.front());
    return directions_ == 1 ? first : select(direction < 1, first, of(op_.directions.back()));
  }

  /// The time of a turn, and equally the turn of a time.
  Scalar mirror(Scalar direction, Scalar time) const {
    return by_direction(direction,
                        [&](const Recurrent::Direction& own) { return own.reverse ? times_ - 1 - time : time; });
  }

  Scalar has_time(MapBuilder& map, Scalar sample, Scalar time) const {
    return time < cast(map.read(node_.inputs[Recurrent::kLengths], {sample}), time.type());
  }

  bool has_full_lengths() const {
    const std::optional<Tensor>& lengths = graph_[node_.inputs[Recurrent::kLengths]].constant;
    if (!lengths || std::ranges::count(lengths->integers(), times_) != batch_) return false;
    pin(*lengths);
    return true;
  }

  /// The weights and bias of a Conv that gives `count` gates.
  std::vector<ValueId> layer(int64_t first, int64_t count) {
    const int64_t each = count * hidden_;
    std::vector<ValueId> operands;
    for (const Recurrent::Input input : {Recurrent::kWeights, Recurrent::kBias}) {
      const ValueId source = node_.inputs[input];
      const bool is_bias = input == Recurrent::kBias;
      MapBuilder map(graph_, is_bias ? Shape{directions_ * each} : Shape{directions_ * each, hidden_, 1});
      const Index at = map.coords();
      Index index{at[0] / each, binary(Op::Rem, at[0], each) + first * hidden_};
      if (!is_bias) index.push_back(at[1]);
      const ValueId arranged = map.add(map.read(source, index), graph_[source].type);
      operands.push_back(graph_[source].constant ? fold_now(graph_, arranged) : arranged);
    }
    return operands;
  }

  ValueId multiply(ValueId x, const std::vector<ValueId>& layer) {
    return graph_.add(Conv{{{1}, {1}, {1}, {0}, {0}}, directions_}, {x, layer[0], layer[1]}, type_);
  }

  ValueId projections_by_turn() {
    const ValueId projected = node_.inputs[Recurrent::kProjected];
    MapBuilder map(graph_, graph_[projected].shape);
    Index index = map.coords();
    index[0] = mirror(index[2] / (op_.gate_count() * hidden_), index[0]);
    return map.add(map.read(projected, index), graph_[projected].type);
  }

  std::optional<ValueId> masks_by_turn() {
    if (has_full_lengths()) return std::nullopt;
    MapBuilder map(graph_, {times_, batch_, directions_});
    const Index at = map.coords();
    return map.add(has_time(map, at[1], mirror(at[2], at[0])), DType::Bool);
  }

  /// It will be a view, so that all turns share their kernels.
  ValueId part(ValueId whole, int64_t turn) {
    MapBuilder map(graph_, {batch_, graph_[whole].shape[2], 1});
    const Index at = map.coords();
    return map.add(map.read(whole, {map.integer(turn), at[0], at[1]}), graph_[whole].type);
  }

  ValueId initial(Recurrent::Input input, DType type) {
    Unit unit(*this);
    return unit.add(unit.read(node_.inputs[input], {unit.direction, unit.sample, unit.place}), type);
  }

  void advance() {
    product_ = multiply(state_, early_layer_);
    if (is_lstm()) {
      advance_lstm();
    } else if (is_gru()) {
      advance_gru();
    } else {
      Unit unit(*this);
      state_ = unit.update(state_, unit.activate(0, unit.sum(0)));
    }
  }

  void advance_lstm() {
    Unit cell(*this);
    const Scalar before = cell.read(memory_);
    const Scalar taken = cell.opening(0, before);
    const Scalar kept = op_.couple_input_forget ? 1 - taken : cell.opening(2, before);
    memory_ = cell.update(memory_, kept * before + taken * cell.activate(1, cell.sum(3)));

    Unit unit(*this);
    const Scalar after = unit.read(memory_);
    state_ = unit.update(state_, unit.opening(1, after) * unit.activate(2, after));
  }

  void advance_gru() {
    ValueId& carried = has_memory() ? memory_ : state_;
    std::optional<ValueId> late_product;
    if (resets_first()) {
      Unit reset(*this);
      late_product = multiply(reset.add(reset.activate(0, reset.sum(1)) * reset.read(carried), type_), late_layer_);
    }
    Unit unit(*this);
    const Scalar recurrence =
        late_product ? unit.read(*late_product) : unit.activate(0, unit.sum(1)) * unit.gate(product_, 2);
    const Scalar kept = unit.activate(0, unit.sum(0));
    const Scalar fresh = unit.activate(1, unit.input(2) + recurrence);
    carried = unit.update(carried, (1 - kept) * fresh + kept * unit.read(carried));
    if (has_memory()) state_ = copy(graph_, memory_, type_);
  }

  ValueId sequence(ValueId states) {
    MapBuilder map(graph_, graph_[node_.output()].shape);
    const Index at = map.coords();
    const Scalar state =
        map.read(states, {mirror(at[1], at[0]) * batch_ + at[2], at[1] * hidden_ + at[3], map.integer(0)});
    return map.add(has_full_lengths() ? state : select(has_time(map, at[2], at[0]), state, 0), type_);
  }

  ValueId last(ValueId state, ValueId output) {
    MapBuilder map(graph_, graph_[output].shape);
    const Index at = map.coords();
    return map.add(map.read(state, {at[1], at[0] * hidden_ + at[2], map.integer(0)}), graph_[output].type);
  }

  Graph& graph_;
  const Node& node_;
  const Recurrent& op_;
  DType type_;
  int64_t times_;
  int64_t directions_;
  int64_t batch_;
  int64_t hidden_;
  std::vector<ValueId> early_layer_;
  std::vector<ValueId> late_layer_;  ///< Of a GRU that resets its state before it multiplies.

  // Of the turn in hand.
  ValueId projection_ = 0;
  std::optional<ValueId> mask_;
  ValueId product_ = 0;
  ValueId state_ = 0;
  ValueId memory_ = 0;
};

}  // namespace

bool may_gain_from_unrolling(const Graph& graph, const Node& node) {
  return node.is<Recurrent>() && weights_of(graph, node) >= kMostWeightsForOneBlock;
}

Graph unroll_recurrent(Graph graph, bool eagerly, bool sparing_clusters) {
  return Rewriter::run(std::move(graph), [=](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    if (sparing_clusters && fits_a_cluster_in_halves(rewriter.graph(), node)) return {};
    const bool is_wide = node.is<Recurrent>() && is_worth_unrolling(rewriter.graph(), node);
    if (!is_wide && !(eagerly && may_gain_from_unrolling(rewriter.graph(), node))) return {};
    return Unroller(rewriter.graph(), node).run();
  });
}

}  // namespace smelt
