#include <algorithm>
#include <cmath>

#include "compiler/ir/head_sizes.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/logit.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

constexpr int64_t kMultiple = 8;
constexpr int64_t kFewestRows = 32;
constexpr double kFewestProducts = 2e7;
/// The `attention` kernel walks along a head in one thread, so beyond this even a small Attention is faster in steps.
constexpr int64_t kWidestOnOrdinaryCores = 256;
/// The queries go in bands of whole tiles, with about this many scores in memory at once.
constexpr int64_t kMostScores = int64_t{1} << 24;
constexpr int64_t kTileRows = 128;

/// Every tensor here is [sample, key head, head within its group, row, column], so that shared heads broadcast.
class Speller {
 public:
  Speller(Graph& graph, const Node& node)
      : graph_(graph),
        node_(node),
        attention_(*node.as<Attention>()),
        result_(graph[node.output()]),
        keys_(graph[node.inputs[1]].shape),
        group_(head_group_of(graph, node)),
        length_(round_up(keys_[2], kMultiple)),
        depth_(round_up(keys_[3], kMultiple)) {}

  ValueId run() {
    const int64_t queries = result_.shape[2];
    const int64_t band =
        std::max(kMostScores / (keys_[0] * result_.shape[1] * length_) / kTileRows, int64_t{1}) * kTileRows;
    const ValueId keys = transposed_keys();
    const ValueId values = seen_values();
    std::vector<ValueId> bands;
    for (int64_t first = 0; first < queries; first += band) {
      const ValueId products =
          graph_.add(MatMul{}, {queries_from(first, std::min(band, queries - first)), keys}, result_.type);
      bands.push_back(graph_.add(MatMul{}, {weights_of(logits_of(products, first)), values}, result_.type));
    }
    const ValueId whole = bands.size() > 1 ? graph_.add(Concat{3}, bands) : bands[0];
    MapBuilder map(graph_, result_.shape);
    const Index at = map.coords();
    return map.add(map.read(whole, {at[0], map.quotient(at[1], group_), map.remainder(at[1], group_), at[2], at[3]}),
                   result_.type);
  }

 private:
  Scalar sees(MapBuilder& map, Scalar sample, Scalar query, Scalar key) const {
    const auto end = [&](int64_t which) {
      return cast(map.read(node_.inputs.back(), {sample, map.integer(0), query, map.integer(which)}), DType::I64);
    };
    return key >= end(0) && key < end(1);
  }

  ValueId queries_from(int64_t first, int64_t rows) {
    MapBuilder map(graph_, {keys_[0], keys_[1], group_, rows, depth_});
    const Index at = map.coords();
    return map.add(map.read_or(node_.inputs[0], {at[0], at[1] * group_ + at[2], at[3] + first, at[4]}, 0),
                   result_.type);
  }

  ValueId transposed_keys() {
    MapBuilder map(graph_, {keys_[0], keys_[1], 1, depth_, length_});
    const Index at = map.coords();
    return map.add(map.read_or(node_.inputs[1], {at[0], at[1], at[4], at[3]}, 0), result_.type);
  }

  /// I32 [sample, 1, key]: whether any query sees the key.
  ValueId seen_keys() {
    const Shape ranges = graph_[node_.inputs.back()].shape;
    MapBuilder map(graph_, {ranges[0], ranges[2], keys_[2]});
    const Scalar seen = cast(sees(map, map.coord(0), map.coord(1), map.coord(2)), DType::I32);
    return graph_.add(Reduce{Combiner::Max, {1}}, {map.add(seen, DType::I32)});
  }

  /// The others may be NaN, which a weight of 0 would not hide.
  ValueId seen_values() {
    const std::optional<ValueId> seen = attention_.has_key_ranges ? std::optional(seen_keys()) : std::nullopt;
    MapBuilder map(graph_, {keys_[0], keys_[1], 1, length_, round_up(result_.shape[3], kMultiple)});
    const Index at = map.coords();
    const Scalar value = map.read_or(node_.inputs[2], {at[0], at[1], at[3], at[4]}, 0);
    return map.add(seen ? select(map.read(*seen, {at[0], at[2], at[3]}) > 0, value, 0) : value, result_.type);
  }

  /// As the product's epilogue, this keeps the scores from being rounded.
  ValueId logits_of(ValueId products, int64_t first) {
    MapBuilder map(graph_, graph_[products].shape);
    const Index at = map.coords();
    const Index position{at[0], at[1] * group_ + at[2], at[3] + first, at[4]};
    std::vector<Scalar> arguments{map.read(products) * attention_.scale};
    for (const ValueId term : terms_of(node_)) arguments.push_back(map.read(term, position));
    Scalar is_seen = at[4] < keys_[2];
    if (attention_.has_key_ranges) is_seen = is_seen && sees(map, at[0], position[2], at[4]);
    return map.add(select(is_seen, logit_of(attention_, arguments), -HUGE_VAL), DType::F32);
  }

  ValueId weights_of(ValueId logits) {
    const ValueId weights = graph_.add(Softmax{{4}}, {logits}, result_.type);
    if (!attention_.zeroes_nan_rows) return weights;
    return elementwise(graph_, {weights}, [](const Index& e) { return select(equal(e[0], e[0]), e[0], 0); });
  }

  Graph& graph_;
  const Node& node_;
  const Attention& attention_;
  Value result_;
  Shape keys_;
  int64_t group_;
  int64_t length_;
  int64_t depth_;
};

std::vector<ValueId> spell_out(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  if (!node.is<Attention>()) return {};
  const Value& result = graph[node.output()];
  const Shape& keys = graph[node.inputs[1]].shape;
  const int64_t head = std::max(keys[3], result.shape[3]);
  const bool is_large = std::min({result.shape[2], result.shape[3], keys[2], keys[3]}) >= kFewestRows &&
                        static_cast<double>(result.size()) * static_cast<double>(keys[2]) >= kFewestProducts;
  const bool pays = compute_type(result.type) == DType::F32 && result.size() > 0 && element_count(keys) > 0 &&
                    head > (is_large ? largest_fused_head(result.type) : kWidestOnOrdinaryCores);
  return pays ? std::vector{Speller(graph, node).run()} : std::vector<ValueId>();
}

}  // namespace

Graph spell_out_wide_heads(Graph graph) {
  // A cache would be copied whole at each run, however little it holds.
  if (graph.lengths && !graph.lengths->states.empty()) return graph;
  return Rewriter::run(std::move(graph), spell_out);
}

}  // namespace smelt
