#include "compiler/passes/split/demand.h"

#include <algorithm>

#include "compiler/ir/scalar.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

/// Starts from a demand for all of each input, and narrows it.
class Narrower {
 public:
  Narrower(const Graph& graph, const Node& node, Demand& demand)
      : graph_(graph), node_(node), shape_(graph[node.output()].shape), demand_(demand) {}

  /// The ranges that the expression builder derives for each index are the answer.
  void operator()(const Map& map) {
    ExprBuilder builder(demand_.result.shape());
    std::vector<bool> is_read(node_.inputs.size());
    builder.splice(map.expr, coords_within(builder, demand_.result), [&](int64_t input, const Index& index) {
      const Value& source = graph_[node_.inputs[input]];
      Box read;
      for (size_t axis = 0; axis < index.size(); ++axis) {
        const Range range = index[axis].instr().range;
        read.begin.push_back(std::clamp<int64_t>(range.min, 0, source.shape[axis] - 1));
        read.end.push_back(std::clamp<int64_t>(range.max, 0, source.shape[axis] - 1) + 1);
      }
      if (is_read[input]) read.include(demand_.inputs[input]);
      demand_.inputs[input] = read;
      is_read[input] = true;
      return builder.load(input, source.type, source.shape, index);
    });
  }

  void operator()(Conv& conv) {
    widen({1});
    follow(0, 0);
    for (size_t axis = 2; axis < shape_.size(); ++axis) {
      if (!is_whole(axis)) conv.transposed ? slide_back(conv.window, axis) : slide(conv.window, axis);
    }
  }

  void operator()(Pool& pool) {
    follow(0, 0);
    follow(0, 1);
    for (size_t axis = 2; axis < shape_.size(); ++axis) {
      if (!is_whole(axis)) slide(pool.window, axis);
    }
  }

  void operator()(const MatMul& /*op*/) {
    const int64_t rows = std::ssize(shape_) - 2;
    widen({rows + 1});
    for (int64_t axis = 0; axis <= rows; ++axis) follow(0, axis);
    for (int64_t axis = 0; axis < rows; ++axis) follow(1, axis);
  }

  void operator()(const Attention& /*op*/) {
    const bool shares_heads = graph_[node_.inputs[1]].shape[1] != shape_[1];
    widen(shares_heads ? Dims{1, 3} : Dims{3});
    for (size_t input = 0; input < node_.inputs.size(); ++input) {
      const bool has_queries = input == 0 || input >= Attention::kFirstTerm;
      follow(input, 0);
      if (!shares_heads) follow(input, 1);
      if (has_queries) follow(input, 2);
    }
  }

  void operator()(const Reduce& op) { follow_all_but(op.axes); }
  void operator()(const Softmax& op) { follow_all_but(op.axes); }
  void operator()(const Norm& op) { follow_all_but(op.axes); }
  void operator()(const Concat& op) { follow_all_but({op.axis}); }
  void operator()(const Scan& op) { follow_all_but({op.axis}); }
  /// Any other operation is computed whole.
  template <typename Other>
  void operator()(const Other& /*op*/) {
    widen(identity_order(shape_.size()));
  }

 private:
  bool is_whole(size_t axis) const { return demand_.result.end[axis] - demand_.result.begin[axis] == shape_[axis]; }

  void widen(const Dims& axes) {
    for (const int64_t axis : axes) {
      demand_.result.begin[axis] = 0;
      demand_.result.end[axis] = shape_[axis];
    }
  }

  /// An input is read where the result is written, unless it is broadcast.
  void follow(size_t input, size_t axis) {
    if (graph_[node_.inputs[input]].shape[axis] != shape_[axis]) return;
    demand_.inputs[input].begin[axis] = demand_.result.begin[axis];
    demand_.inputs[input].end[axis] = demand_.result.end[axis];
  }

  void follow_all_but(const Dims& axes) {
    widen(axes);
    for (size_t input = 0; input < node_.inputs.size(); ++input) {
      for (size_t axis = 0; axis < shape_.size(); ++axis) follow(input, axis);
    }
  }

  /// A block keeps only the padding that lies outside the whole input.
  void slide(Window& window, size_t axis) {
    const size_t i = axis - 2;
    Box& input = demand_.inputs[0];
    const int64_t first = demand_.result.begin[axis] * window.strides[i] - window.pads_begin[i];
    const int64_t end = (demand_.result.end[axis] - 1) * window.strides[i] - window.pads_begin[i] + window.reach(i);
    const bool reads_only_padding = end <= 0 || first >= input.end[axis];
    if (reads_only_padding) return widen({static_cast<int64_t>(axis)});
    input.begin[axis] = std::max<int64_t>(first, 0);
    input.end[axis] = std::min(end, input.end[axis]);
    window.pads_begin[i] = input.begin[axis] - first;
    window.pads_end[i] = end - input.end[axis];
  }

  /// The pads of a transposed Conv trim its result, so they can trim it to the block.
  void slide_back(Window& window, size_t axis) {
    const size_t i = axis - 2;
    Box& input = demand_.inputs[0];
    const int64_t stride = window.strides[i];
    const int64_t first = demand_.result.begin[axis] + window.pads_begin[i];
    const int64_t end = demand_.result.end[axis] + window.pads_begin[i];
    const int64_t extent = input.end[axis];
    input.begin[axis] = std::clamp<int64_t>(floor_div(first - window.reach(i), stride) + 1, 0, extent - 1);
    input.end[axis] = std::clamp(floor_div(end - 1, stride) + 1, input.begin[axis] + 1, extent);
    window.pads_begin[i] = first - input.begin[axis] * stride;
    window.pads_end[i] = (input.end[axis] - 1) * stride + window.reach(i) - end;
  }

  const Graph& graph_;
  const Node& node_;
  const Shape& shape_;
  Demand& demand_;
};

}  // namespace

Shape Box::shape() const {
  Shape extents = end;
  for (size_t axis = 0; axis < end.size(); ++axis) extents[axis] -= begin[axis];
  return extents;
}

void Box::include(const Box& other) {
  for (size_t axis = 0; axis < end.size(); ++axis) {
    begin[axis] = std::min(begin[axis], other.begin[axis]);
    end[axis] = std::max(end[axis], other.end[axis]);
  }
}

Index coords_within(ExprBuilder& builder, const Box& box) {
  Index position = builder.coords();
  for (size_t axis = 0; axis < position.size(); ++axis) position[axis] = position[axis] + box.begin[axis];
  return position;
}

Demand demand_of(const Graph& graph, const Node& node, const Box& wanted) {
  Demand demand{wanted, {}, node.op};
  for (const ValueId input : node.inputs) demand.inputs.push_back(Box::whole(graph[input].shape));
  std::visit(Narrower(graph, node, demand), demand.op);
  return demand;
}

}  // namespace smelt
