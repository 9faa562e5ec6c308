#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/access.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/axis_orders.h"
#include "compiler/passes/passes.h"

namespace smelt {
namespace {

/// Tensor cores load rows that start at multiples of this many bytes.
constexpr int64_t kRowAlignment = 16;

/// The stride of an image's innermost axis of pixels that is longer than 1.
int64_t pixel_pitch(const Shape& shape, const Dims& strides) {
  for (size_t axis = shape.size() - 1; axis > 1; --axis) {
    if (shape[axis] > 1) return strides[axis];
  }
  return strides[0];
}

class LayoutAssigner {
 public:
  LayoutAssigner(Graph& graph, OperandRules rules)
      : graph_(graph), uses_(graph), rules_(rules), orders_(choose_axis_orders(graph, rules)) {}

  void run() {
    for (const Port& port : graph_.inputs) give_own_buffer(port.value, orders_[port.value]);
    place_states();
    place_concat_inputs();
    original_nodes_ = std::exchange(graph_.nodes, {});
    graph_.current_origins.clear();
    for (Node node : original_nodes_) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const ValueId input = node.inputs[i];
        if (!graph_[input].constant && !can_read(node, i, *graph_[input].layout)) node.inputs[i] = copy_for(node, i);
      }
      if (is_movement(node) && !graph_[node.output()].layout) try_view(node);
      for (const ValueId output : node.outputs) {
        if (!graph_[output].layout) give_own_buffer(output, orders_[output]);
      }
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  void give_own_buffer(ValueId id, const Dims& order) {
    graph_[id].layout = Layout{dense_strides(graph_[id].shape, order), id};
  }

  void place_states() {
    if (!graph_.lengths) return;
    for (const Lengths::State& state : graph_.lengths->states) {
      const auto place = [&](ValueId id) { graph_[id].layout = Layout{row_major_strides(state.capacity), id}; };
      place(graph_.inputs[state.input].value);
      if (state.output) place(graph_.outputs[*state.output].value);
    }
  }

  /// From last to first, so that a Concat inside another has its place before its own inputs need theirs.
  void place_concat_inputs() {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (!node->is<Concat>()) continue;
      if (!graph_[node->output()].layout) give_own_buffer(node->output(), orders_[node->output()]);
      const int64_t axis = node->as<Concat>()->axis;
      Layout part = *graph_[node->output()].layout;
      for (const ValueId input : node->inputs) {
        graph_[input].layout = part;
        part.offset += graph_[input].shape[axis] * part.strides[axis];
        if (rules_.fills_concats_early) place_source(input);
      }
    }
  }

  /// Where a part is only a reshape or transpose of a Map's result, has that Map write it, if it can in the same runs.
  void place_source(ValueId part) {
    const std::optional<ValueId> source = rearranged_source(graph_, uses_, part);
    if (!source || !graph_.nodes[uses_.producer(*source)].is<Map>()) return;
    Node& movement = graph_.nodes[uses_.producer(part)];
    const Shape& shape = graph_[*source].shape;
    const Layout& layout = *graph_[part].layout;
    MapBuilder map(graph_, shape);
    const Dims walk = one_to_one_strides(graph_, movement, *source).value();
    const Expr inverse = map.finish(map.read(part, position_at(map, map.coords(), shape, graph_[part].shape, walk)));
    const std::optional<StridedAccess> access = strided_access(inverse, shape, inverse.result(), layout.strides);
    if (!access || access->strides[orders_[*source].back()] != 1) return;
    graph_[*source].layout = Layout{access->strides, layout.storage, layout.offset};
    movement.as<Map>()->is_view = true;
  }

  bool can_read(const Node& node, size_t input, const Layout& layout) const {
    if (!is_contraction(node) && !node.is<Custom>()) return true;
    const Value& value = graph_[node.inputs[input]];
    const Shape& shape = value.shape;
    const auto is_aligned = [&](int64_t elements) { return elements * size_of(value.type) % kRowAlignment == 0; };
    // A cache is too large to copy at each run, even if that leaves its Attention to the native kernels.
    const bool is_foreign = is_state(graph_, layout.storage)
                                ? !node.is<Attention>()
                                : is_caller(layout.storage) && !rules_.reads_from_caller(graph_, node);
    if (is_foreign && !node.is<Custom>()) return false;
    if (!is_aligned(layout.offset)) return false;
    const Dims order = rules_.order(graph_, node, input);
    if (same_addressing(shape, layout.strides, dense_strides(shape, order))) return true;
    if (rules_.reads_channel_slice(graph_, node, input)) {
      Shape whole = shape;
      whole[1] = pixel_pitch(shape, layout.strides);
      return whole[1] > shape[1] && is_aligned(whole[1]) &&
             same_addressing(shape, layout.strides, dense_strides(whole, order));
    }
    if (node.is<Conv>() || node.is<Custom>() || value.rank() < 2) return false;

    // Otherwise it must consist of aligned rows, or of columns where a MatMul can take it as transposed.
    int long_axes = 0;
    std::optional<int64_t> unit_axis;
    for (int64_t axis = 0; axis < value.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      ++long_axes;
      if (layout.strides[axis] == 1) unit_axis = axis;
      if (layout.strides[axis] == 0 || (layout.strides[axis] != 1 && !is_aligned(layout.strides[axis]))) return false;
    }
    if (!unit_axis || *unit_axis < value.rank() - (node.is<MatMul>() ? 2 : 1)) return false;
    if (rules_.needs_k_innermost(graph_, node) && *unit_axis != order.back()) return false;
    // Against shared weights, all the rows are one matrix only if they are evenly spaced.
    return !(node.is<MatMul>() && input == 0 && graph_[node.inputs[1]].constant) || long_axes <= 2;
  }

  bool is_caller(ValueId storage) const { return storage < std::ssize(orders_) && uses_.is_input(storage); }

  ValueId copy_for(const Node& node, size_t input) {
    const ValueId source = node.inputs[input];
    const Dims order = rules_.order(graph_, node, input);
    const auto [entry, is_new] = copies_.try_emplace({source, order});
    if (is_new) {
      entry->second = copy(graph_, source, graph_[source].type);
      give_own_buffer(entry->second, order);
    }
    return entry->second;
  }

  void try_view(Node& node) {
    const Value& source = graph_[node.inputs[0]];
    Value& result = graph_[node.output()];
    if (source.constant || source.type != result.type || uses_.is_output(node.output())) return;
    const Expr& expr = node.as<Map>()->expr;
    const auto access = strided_access(expr, result.shape, expr.result(), source.layout->strides);
    if (!access || std::ranges::any_of(access->strides, [](int64_t stride) { return stride < 0; })) return;
    const Layout view{access->strides, source.layout->storage, source.layout->offset + access->offset};
    for (const int index : uses_.consumers(node.output())) {
      const Node& reader = original_nodes_[index];
      for (size_t i = 0; i < reader.inputs.size(); ++i) {
        if (reader.inputs[i] == node.output() && !can_read(reader, i, view)) return;
      }
    }
    result.layout = view;
    node.as<Map>()->is_view = true;
  }

  Graph& graph_;
  Uses uses_;
  OperandRules rules_;
  std::vector<Dims> orders_;
  std::vector<Node> original_nodes_;
  std::map<std::pair<ValueId, Dims>, ValueId> copies_;
};

}  // namespace

Graph assign_layouts(Graph graph, OperandRules rules) {
  LayoutAssigner(graph, rules).run();
  return prune(std::move(graph));
}

}  // namespace smelt
