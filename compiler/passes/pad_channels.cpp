#include <algorithm>
#include <unordered_map>
#include <utility>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

enum class Fill : uint8_t { Zeros, RepeatLast };

/// Whether a tiled kernel would take a Conv with the output channels that it has.
bool fills_tiles(const Graph& graph, const Node& node) {
  constexpr double kFewestProducts = 1e7;
  const int64_t channels = graph[node.output()].shape[1];
  return channels >= 16 && channels % 8 == 0 && product_count(graph, node) >= kFewestProducts;
}

class ChannelPadder {
 public:
  ChannelPadder(int64_t multiple, int64_t input_multiple) : multiple_(multiple), input_multiple_(input_multiple) {}

  std::vector<ValueId> visit(Graph& graph, Node& node) {
    std::optional<ValueId> result;
    if (node.is<Conv>()) result = widen_conv(graph, node);
    if (node.is<Map>()) result = widen_map(graph, node);
    if (node.is<Pool>() && wide_.contains(node.inputs[0])) {
      result = graph.add(node.op, {wide_.at(node.inputs[0])}, graph[node.output()].type);
    }
    if (!result) return {};
    const Shape shape = graph[node.output()].shape;
    if (graph[*result].shape == shape) return {*result};
    // Readers that cannot take the wide value get this; where there is none, it is pruned.
    const ValueId narrow = crop(graph, *result, shape, Dims(shape.size(), 0));
    wide_[narrow] = *result;
    return {narrow};
  }

 private:
  static ValueId widen(Graph& graph, ValueId value, size_t axis, int64_t multiple, Fill fill) {
    Shape shape = graph[value].shape;
    if (shape[axis] % multiple == 0) return value;
    const int64_t real_extent = std::exchange(shape[axis], round_up(shape[axis], multiple));
    MapBuilder map(graph, shape);
    Scalar element = map.read(value, map.coords());
    if (fill == Fill::Zeros) element = select(map.coord(axis) < real_extent, element, 0);
    const ValueId result = map.add(element, graph[value].type);
    return graph[value].constant ? fold_now(graph, result) : result;
  }

  std::optional<ValueId> widen_conv(Graph& graph, const Node& node) const {
    Conv conv = *node.as<Conv>();
    std::vector<ValueId> operands = node.inputs;
    if (!has_constant_weights(graph, node) ||
        (compute_type(graph[operands[0]].type) != DType::F32 && !multiplies_bytes(graph, node))) {
      return std::nullopt;
    }
    if (multiple_ == 1 && !fills_tiles(graph, node)) return std::nullopt;
    const int64_t channels = graph[operands[0]].shape[1];
    const bool input_is_wide = wide_.contains(operands[0]);
    const bool depthwise = conv.groups == channels && graph[node.output()].shape[1] == channels;
    if (conv.groups == 1) {
      // One channel would grow several times over, and has too little arithmetic to need tensor cores.
      if (input_is_wide || channels > 1) {
        const int64_t multiple = input_is_wide ? multiple_ : input_multiple_;
        operands[0] = input_is_wide ? wide_.at(operands[0]) : widen(graph, operands[0], 1, multiple, Fill::Zeros);
        operands[1] = widen(graph, operands[1], conv.transposed ? 0 : 1, multiple, Fill::Zeros);
      }
      operands[1] = widen(graph, operands[1], conv.transposed ? 1 : 0, multiple_, Fill::RepeatLast);
    } else if (depthwise && input_is_wide) {
      operands[0] = wide_.at(operands[0]);
      operands[1] = widen(graph, operands[1], 0, multiple_, Fill::RepeatLast);
      conv.groups = round_up(channels, multiple_);
    } else {
      return std::nullopt;
    }
    if (operands.size() == 3) operands[2] = widen(graph, operands[2], 0, multiple_, Fill::RepeatLast);
    if (operands == node.inputs) return std::nullopt;
    return graph.add(conv, operands, graph[node.output()].type);
  }

  /// Where a Map uses its channel coordinate only to read the same channel of wide values and constants.
  std::optional<ValueId> widen_map(Graph& graph, const Node& node) const {
    const Expr& expr = node.as<Map>()->expr;
    Shape shape = graph[node.output()].shape;
    const auto is_channel = [&](int id) { return expr[id].op == Op::Coord && expr[id].integer == 1; };
    bool reads_wide = false;
    for (const Instr& instr : expr.code) {
      for (size_t axis = 0; axis < instr.args.size(); ++axis) {
        if (!is_channel(instr.args[axis])) continue;
        if (instr.op != Op::Load) return std::nullopt;
        const ValueId source = node.inputs[instr.integer];
        const bool is_wide = axis == 1 && wide_.contains(source);
        if (graph[source].shape[axis] != shape[1] || !(is_wide || graph[source].constant)) return std::nullopt;
        reads_wide = reads_wide || is_wide;
      }
    }
    if (!reads_wide || is_channel(static_cast<int>(expr.code.size()) - 1)) return std::nullopt;

    shape[1] = round_up(shape[1], multiple_);
    MapBuilder map(graph, shape);
    const auto read = [&](int64_t input, const Index& index) {
      ValueId source = node.inputs[input];
      if (wide_.contains(source)) return map.read(wide_.at(source), index);
      for (size_t axis = 0; axis < index.size(); ++axis) {
        if (index[axis].id == map.coord(1).id) source = widen(graph, source, axis, multiple_, Fill::RepeatLast);
      }
      return map.read(source, index);
    };
    return map.add(map.splice(expr, map.coords(), read).back(), graph[node.output()].type);
  }

  int64_t multiple_;
  int64_t input_multiple_;
  std::unordered_map<ValueId, ValueId> wide_;
};

}  // namespace

Graph pad_channels(Graph graph, int64_t multiple, int64_t input_multiple) {
  constexpr int64_t kBytesPerLoad = 16;
  const auto has_bytes = [&](const Node& node) { return node.is<Conv>() && multiplies_bytes(graph, node); };
  if (multiple > 1 && std::ranges::any_of(graph.nodes, has_bytes)) multiple = input_multiple = kBytesPerLoad;
  ChannelPadder padder(multiple, input_multiple);
  return Rewriter::run(std::move(graph),
                       [&](Rewriter& rewriter, Node& node) { return padder.visit(rewriter.graph(), node); });
}

}  // namespace smelt
