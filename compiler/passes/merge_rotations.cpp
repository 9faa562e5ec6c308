#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/few_rows.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/paired_reads.h"
#include "compiler/passes/passes.h"

namespace smelt {
namespace {

/// Every element of the merged Map computes all its parts.
constexpr size_t kMostParts = 4;

class Merger {
 public:
  explicit Merger(Graph& graph) : graph_(graph), uses_(graph), nodes_(std::exchange(graph.nodes, {})) {}

  void run() {
    std::vector<bool> is_taken(nodes_.size());
    std::map<int, Merge> merges;  // By their first readers.
    for (const Node& node : nodes_) {
      if (!node.is<MatMul>() || !has_shared_weights(graph_, node)) continue;
      const std::vector<int>& readers = uses_.consumers(node.output());
      std::optional<Merge> merge = plan(node);
      if (!merge || std::ranges::any_of(readers, [&](int reader) -> bool { return is_taken[reader]; })) continue;
      for (const int reader : readers) is_taken[reader] = true;
      merges.emplace(readers.front(), std::move(*merge));
    }
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (merges.contains(index)) apply(merges.at(index));
      if (!is_taken[index]) graph_.nodes.push_back(nodes_[index]);
    }
  }

 private:
  struct Part {
    const Node* map;
    PairedReads reads;
  };
  struct Merge {
    ValueId product;
    std::vector<Part> parts;  ///< In the order of their columns, which they cover.
  };

  std::optional<Merge> plan(const Node& node) const {
    const ValueId product = node.output();
    const std::vector<int>& readers = uses_.consumers(product);
    if (readers.empty() || readers.size() > kMostParts || uses_.is_output(product)) return std::nullopt;
    Merge merge{product};
    int64_t distance = 0;
    for (const int reader : readers) {
      const Node& map = nodes_[reader];
      const std::optional<PairedReads> reads = paired_reads(graph_, map, product);
      const auto is_ready = [&](ValueId id) { return uses_.producer(id) < readers.front(); };
      if (!reads || !is_float(graph_[product].type) || graph_[map.output()].type != graph_[product].type ||
          !std::ranges::all_of(map.inputs, is_ready)) {
        return std::nullopt;
      }
      distance = std::max(distance, reads->distance);
      merge.parts.push_back({&map, *reads});
    }
    std::ranges::sort(merge.parts, {}, [](const Part& part) { return part.reads.first; });
    int64_t covered = 0;
    for (const Part& part : merge.parts) {
      if (part.reads.first != covered || (part.reads.distance != 0 && part.reads.distance != distance))
        return std::nullopt;
      covered += part.reads.columns;
    }
    const bool has_kernel = is_matrix_vector(graph_, node) || distance % kColumnSet == 0;
    const bool gains = has_kernel && distance > 0 && readers.size() > 1 && covered == graph_[product].shape.back();
    return gains ? std::optional(merge) : std::nullopt;
  }

  /// What a part gives for the column in hand, if that is one of its own.
  Scalar element_of(MapBuilder& whole, const Part& part, ValueId product) const {
    const Shape& shape = whole.domain();
    const Scalar column = whole.coords().back();
    const Scalar row = whole.quotient(whole.flatten(whole.coords(), row_major_strides(shape)), shape.back());
    const Scalar own = whole.remainder(column - part.reads.first, part.reads.columns);
    size_t loads = 0;
    const auto read = [&](int64_t input, const Index& index) {
      if (part.map->inputs[input] != product) return whole.read(part.map->inputs[input], index);
      Index paired = whole.coords();
      paired.back() = partner_of(column, part.reads.partners.at(loads++), part.reads.distance);
      return whole.read(product, paired);
    };
    const Index position = part.reads.index_of(row * part.reads.columns + own, graph_[part.map->output()].shape);
    return whole.splice(part.map->as<Map>()->expr, position, read).back();
  }

  void apply(const Merge& merge) {
    const Shape shape = graph_[merge.product].shape;
    MapBuilder whole(graph_, shape);
    std::optional<Scalar> element;
    graph_.current_origins.clear();
    for (const Part& part : merge.parts) {
      const Scalar own = element_of(whole, part, merge.product);
      element = element ? select(whole.coords().back() < part.reads.first, *element, own) : own;
      merge_origins(graph_.current_origins, part.map->origins);
    }
    const ValueId merged = whole.add(element.value(), graph_[merge.product].type);

    graph_.current_origins.clear();
    for (const Part& part : merge.parts) {
      MapBuilder slice(graph_, graph_[part.map->output()].shape);
      const Scalar own = part.reads.element_at(slice, slice.coords(), slice.domain());
      const Scalar position = slice.quotient(own, part.reads.columns) * shape.back() + part.reads.first +
                              slice.remainder(own, part.reads.columns);
      graph_.nodes.push_back(slice.make_node(slice.read(merged, slice.unflatten(position, shape)), part.map->output()));
    }
  }

  Graph& graph_;
  Uses uses_;
  std::vector<Node> nodes_;
};

}  // namespace

Graph merge_rotations(Graph graph) {
  Merger(graph).run();
  return graph;
}

}  // namespace smelt
