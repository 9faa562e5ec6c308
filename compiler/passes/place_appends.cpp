#include <algorithm>
#include <ranges>

#include "compiler/ir/access.h"
#include "compiler/ir/lengths.h"
#include "compiler/passes/passes.h"

namespace smelt {
namespace {

/// After a larger result, a launch of its own hardly counts, and cuDNN may take the product.
constexpr int64_t kLargestSource = int64_t{1} << 23;

class AppendPlacer {
 public:
  AppendPlacer(Graph& graph, const Uses& uses, const Lengths::State& state)
      : graph_(graph),
        uses_(uses),
        old_shape_(graph.lengths->inputs[state.input]),
        next_shape_(graph.lengths->outputs[*state.output]),
        node_(graph.nodes[uses.producer(graph.outputs[*state.output].value)]),
        lengths_(graph.inputs.back().value) {}

  void run() {
    if (!find_growth() || !find_source()) return;
    graph_[source_].appends.push_back(invert());
    node_.as<Map>()->is_placed = true;
  }

 private:
  /// A Load names its input by position in the node, but the lengths are always input 0.
  ExprBuilder::Reader reader(ExprBuilder& builder) const {
    return [this, &builder](int64_t input, const Index& index) {
      const ValueId id = node_.inputs[input];
      return builder.load(id == lengths_ ? 0 : input + 1, graph_[id].type, graph_[id].shape, index);
    };
  }

  Scalar extent_in(ExprBuilder& builder, const Lengths::Formula& formula) const {
    return read_formula(builder, formula, [&](int64_t dimension) {
      return builder.load(0, DType::I32, graph_[lengths_].shape, {builder.integer(dimension)});
    });
  }

  /// The one axis that grows, and the most that a run adds.
  bool find_growth() {
    added_ = graph_[node_.output()].shape;
    ExprBuilder builder({});
    for (int64_t axis = 0; axis < std::ssize(added_); ++axis) {
      const int64_t most =
          (extent_in(builder, next_shape_[axis]) - extent_in(builder, old_shape_[axis])).instr().range.max;
      if (most <= 0) continue;
      if (axis_ >= 0 || most > added_[axis]) return false;
      axis_ = axis;
      added_[axis] = most;
    }
    return axis_ >= 0;
  }

  /// Whether the added part is a copy of a block of a step's result, no element of which it takes twice.
  bool find_source() {
    ExprBuilder builder(added_);
    Index position = builder.coords();
    position[axis_] = position[axis_] + extent_in(builder, old_shape_[axis_]);
    const Map& map = *node_.as<Map>();
    const Expr copied = builder.finish(builder.splice(map.expr, position, reader(builder)).back());
    const auto reads_data = [&](const Instr& instr) {
      return instr.op == Op::Load && node_.inputs[instr.integer] != lengths_;
    };
    if (copied.result().op != Op::Load || copied.result().integer == 0 ||
        std::ranges::any_of(map.guard->code, reads_data))
      return false;
    const Value& view = graph_[node_.inputs[copied.result().integer - 1]];
    if (view.constant || compute_type(view.type) != compute_type(graph_[node_.output()].type)) return false;
    source_ = view.layout->storage;
    const int producer = uses_.producer(source_);
    if (producer == Uses::kNone || uses_.is_output(source_) || graph_[source_].size() > kLargestSource) return false;
    if (!graph_.nodes[producer].is<Map>() && !graph_.nodes[producer].is<MatMul>()) return false;

    const std::optional<StridedAccess> access = strided_access(copied, added_, copied.result(), view.layout->strides);
    if (!access) return false;
    block_ = {access->strides, access->offset + view.layout->offset};
    int64_t span = 1;
    for (const int64_t axis : order_of(block_.strides) | std::views::reverse) {
      if (added_[axis] == 1) continue;
      if (block_.strides[axis] < span) return false;
      span = block_.strides[axis] * added_[axis];
    }
    return true;
  }

  Append invert() const {
    const Value& source = graph_[source_];
    const Value& target = graph_[node_.output()];
    ExprBuilder builder(source.shape);
    Scalar rest = builder.flatten(builder.coords(), source.layout->strides) - block_.offset;
    Scalar is_taken = builder.integer(1, DType::Bool);
    Index position(added_.size(), builder.integer(0));
    for (const int64_t axis : order_of(block_.strides)) {
      if (added_[axis] == 1) continue;
      position[axis] = builder.quotient(rest, block_.strides[axis]);
      rest = builder.remainder(rest, block_.strides[axis]);
      is_taken = is_taken && in_range(position[axis], added_[axis]);
    }
    position[axis_] = position[axis_] + extent_in(builder, old_shape_[axis_]);
    is_taken = is_taken && equal(rest, 0) && position[axis_] < target.shape[axis_];
    is_taken = is_taken && builder.splice(*node_.as<Map>()->guard, position, reader(builder)).back();
    return {node_.output(), builder.finish(builder.flatten(position, target.layout->strides)),
            builder.finish(is_taken)};
  }

  Graph& graph_;
  const Uses& uses_;
  const Lengths::TrueShape& old_shape_;
  const Lengths::TrueShape& next_shape_;
  Node& node_;
  ValueId lengths_;
  int64_t axis_ = -1;
  Shape added_;
  ValueId source_ = 0;
  StridedAccess block_;  ///< Of the added part, in the source's buffer.
};

}  // namespace

Graph place_appends(Graph graph) {
  if (!graph.lengths) return graph;
  const Uses uses(graph);
  for (const Lengths::State& state : graph.lengths->states) {
    if (state.update == Lengths::State::Update::Append) AppendPlacer(graph, uses, state).run();
  }
  return graph;
}

}  // namespace smelt
