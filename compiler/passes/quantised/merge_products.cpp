#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// Each part of a result in bytes then starts at a multiple of 16.
constexpr int64_t kColumnMultiple = 16;

/// A MatMul of bytes with the Map that scales its sums, which reads nothing else but constants by column.
struct Layer {
  int product;
  int epilogue;
};

class LayerMerger {
 public:
  explicit LayerMerger(Graph& graph) : graph_(graph), uses_(graph), nodes_(std::exchange(graph.nodes, {})) {}

  void run() {
    std::vector<bool> is_merged(nodes_.size());
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (is_merged[index]) continue;
      const std::vector<Layer> layers = siblings_from(index);
      if (layers.size() < 2) {
        graph_.nodes.push_back(nodes_[index]);
        continue;
      }
      for (const Layer& layer : layers) is_merged[layer.product] = is_merged[layer.epilogue] = true;
      merge(layers);
    }
  }

 private:
  std::optional<Layer> layer_at(int index) const {
    const Node& product = nodes_[index];
    if (!product.is<MatMul>() || !multiplies_bytes(graph_, product) || !has_constant_weights(graph_, product) ||
        !has_shared_weights(graph_, product) || columns_of(product) % kColumnMultiple != 0)
      return std::nullopt;
    const int reader = uses_.sole_consumer(product.output());
    if (reader == Uses::kNone || !nodes_[reader].is<Map>() || uses_.is_output(nodes_[reader].output()) ||
        !reads_elementwise(graph_, nodes_[reader], product.output()))
      return std::nullopt;
    const Node& map = nodes_[reader];
    const Expr& expr = map.as<Map>()->expr;
    const auto is_column = [&](int arg) {
      return expr[arg].op == Op::Constant ||
             (expr[arg].op == Op::Coord && expr[arg].integer == graph_[map.output()].rank() - 1);
    };
    const auto is_plain = [&](const Instr& instr) {
      if (instr.op != Op::Load) return std::ranges::none_of(instr.args, [&](int a) { return expr[a].op == Op::Coord; });
      const ValueId source = map.inputs[instr.integer];
      return source == product.output() || (graph_[source].constant && std::ranges::all_of(instr.args, is_column));
    };
    return std::ranges::all_of(expr.code, is_plain) ? std::optional(Layer{index, reader}) : std::nullopt;
  }

  bool are_alike(const Layer& a, const Layer& b) const {
    const Node& first = nodes_[a.epilogue];
    const Node& second = nodes_[b.epilogue];
    const auto are_same = [&](const Instr& x, const Instr& y) {
      return x.op == y.op && x.type == y.type && x.args == y.args && x.integer == y.integer && x.real == y.real &&
             (x.op != Op::Load || (first.inputs[x.integer] == nodes_[a.product].output()) ==
                                      (second.inputs[y.integer] == nodes_[b.product].output()));
    };
    return nodes_[a.product].inputs[0] == nodes_[b.product].inputs[0] &&
           graph_[first.output()].type == graph_[second.output()].type &&
           std::ranges::equal(first.as<Map>()->expr.code, second.as<Map>()->expr.code, are_same);
  }

  /// Only neighbours merge, since the others' results would be alive for longer.
  std::vector<Layer> siblings_from(int first) const {
    std::vector<Layer> layers;
    for (int index = first; index < std::ssize(nodes_); ++index) {
      if (index > first && !is_contraction(nodes_[index])) continue;
      const std::optional<Layer> layer = layer_at(index);
      if (!layer || (!layers.empty() && !are_alike(layers[0], *layer))) break;
      layers.push_back(*layer);
    }
    return layers;
  }

  int64_t columns_of(const Node& node) const { return graph_[node.output()].shape.back(); }

  /// What the layers' epilogues get from their Load number `number`, for each column.
  ValueId join_loads(const std::vector<Layer>& layers, size_t number) {
    std::vector<ValueId> parts;
    for (const Layer& layer : layers) {
      const Node& node = nodes_[layer.epilogue];
      MapBuilder map(graph_, {columns_of(node)});
      Index position(graph_[node.output()].rank(), map.integer(0));
      position.back() = map.coord(0);
      Index loads;
      map.splice(node.as<Map>()->expr, position,
                 [&](int64_t input, const Index& at) { return loads.emplace_back(map.read(node.inputs[input], at)); });
      parts.push_back(fold_now(graph_, map.add(loads[number], loads[number].type())));
    }
    return join_columns(graph_, parts);
  }

  void merge(const std::vector<Layer>& layers) {
    const Node& product = nodes_[layers[0].product];
    const Node& epilogue = nodes_[layers[0].epilogue];
    std::vector<ValueId> weights;
    graph_.current_origins.clear();
    for (const Layer& layer : layers) {
      weights.push_back(nodes_[layer.product].inputs[1]);
      for (const int node : {layer.product, layer.epilogue})
        merge_origins(graph_.current_origins, nodes_[node].origins);
    }
    const ValueId sums = graph_.add(MatMul{}, {product.inputs[0], join_columns(graph_, weights)});
    MapBuilder map(graph_, graph_[sums].shape);
    size_t loads = 0;
    const auto read = [&](int64_t input, const Index& /*at*/) {
      const size_t number = loads++;
      return map.read(epilogue.inputs[input] == product.output() ? sums : join_loads(layers, number));
    };
    const Scalar result = map.splice(epilogue.as<Map>()->expr, map.coords(), read).back();
    const ValueId whole = map.add(result, graph_[epilogue.output()].type);
    std::vector<ValueId> parts;
    for (const Layer& layer : layers) parts.push_back(nodes_[layer.epilogue].output());
    split_columns(graph_, whole, parts);
  }

  Graph& graph_;
  Uses uses_;
  std::vector<Node> nodes_;
};

}  // namespace

Graph merge_byte_products(Graph graph) {
  LayerMerger(graph).run();
  return prune(std::move(graph));
}

}  // namespace smelt
