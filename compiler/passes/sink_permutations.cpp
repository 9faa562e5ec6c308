#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

constexpr size_t kMostMovements = 12;

/// A movement that meets each element of its source once: a reshape or transpose, or else a roll.
struct Permutation {
  Node movement;
  Shape from;
  Shape to;
  Dims strides;  ///< With which the result walks over the row-major source.
  Dims shifts;   ///< Of a roll: the source's element that comes first.

  /// Where the source's element at `index` goes.
  Index destination(ExprBuilder& builder, const Index& index) const {
    if (shifts.empty()) return position_at(builder, index, from, to, strides);
    Index rolled;
    for (size_t axis = 0; axis < to.size(); ++axis)
      rolled.push_back(builder.remainder(index[axis] - shifts[axis], to[axis]));
    return rolled;
  }
};

/// Those of a movement that is a roll, or else none.
Dims shifts_of(const Node& movement, const Shape& shape) {
  ExprBuilder builder(shape);
  Dims shifts;
  for (const Scalar first : moved_from(builder, movement, Index(shape.size(), builder.integer(0))))
    shifts.push_back(first.instr().integer);
  const Index index = moved_from(builder, movement, builder.coords());
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (index[axis].id != builder.remainder(builder.coord(axis) + shifts[axis], shape[axis]).id) return {};
  }
  return shifts;
}

/// Nothing for one that breaks up the last axis, along which an epilogue reads its other operands.
std::optional<Permutation> permutation_of(const Graph& graph, const Node& movement) {
  Permutation result{movement, graph[movement.inputs[0]].shape, graph[movement.output()].shape};
  if (result.to.empty() || element_count(result.to) == 0) return std::nullopt;
  if (const std::optional<Dims> strides = one_to_one_strides(graph, movement, movement.inputs[0])) {
    result.strides = *strides;
    return result.strides.back() == 1 && result.to.back() > 1 ? std::optional(result) : std::nullopt;
  }
  if (result.from == result.to) result.shifts = shifts_of(movement, result.to);
  return !result.shifts.empty() && result.shifts.back() == 0 ? std::optional(result) : std::nullopt;
}

using Permutations = std::vector<std::shared_ptr<const Permutation>>;

/// A value that holds the elements of a product's result in another order.
struct Permuted {
  ValueId source = 0;
  Permutations permutations;
  bool only_feeds_arithmetic = false;
};

class Sinker {
 public:
  explicit Sinker(const Graph& graph) : only_feeds_arithmetic_(graph.values.size(), true) {
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (!node.is<Map>() || is_movement(node) || !reads_elementwise(graph, node, input))
          only_feeds_arithmetic_[input] = false;
      }
    }
  }

  std::vector<ValueId> visit(Rewriter& rewriter, const Node& node) {
    Graph& graph = rewriter.graph();
    const auto finishes = [&](ValueId id) { return products_.contains(id) && only_feeds_arithmetic_[id]; };
    if (is_movement(node)) {
      follow(rewriter, node);
    } else if (node.is<MatMul>() || node.is<Attention>() ||
               (node.is<Map>() && std::ranges::any_of(node.inputs, finishes))) {
      products_.insert(node.output());
    } else if (node.is<Map>() && !rewriter.uses().is_output(node.output())) {
      for (const ValueId input : node.inputs) {
        const auto found = permuted_.find(input);
        if (found != permuted_.end() && found->second.only_feeds_arithmetic && !is_strided(graph, found->second))
          return {compute_before(graph, node, found->second)};
      }
    }
    return {};
  }

 private:
  void follow(Rewriter& rewriter, const Node& movement) {
    const ValueId input = movement.inputs[0];
    if (!rewriter.is_sole_reader(0) || !(products_.contains(input) || permuted_.contains(input))) return;
    Permuted value = products_.contains(input) ? Permuted{input} : permuted_.at(input);
    const std::optional<Permutation> permutation = permutation_of(rewriter.graph(), movement);
    if (!permutation || value.permutations.size() == kMostMovements) return;
    value.permutations.push_back(std::make_shared<Permutation>(*permutation));
    value.only_feeds_arithmetic = only_feeds_arithmetic_[movement.output()];
    permuted_[movement.output()] = std::move(value);
  }

  /// The element of the source that goes to the builder's position.
  static Scalar read_permuted(MapBuilder& map, ValueId source, const Permutations& permutations) {
    Index index = map.coords();
    for (const auto& permutation : permutations | std::views::reverse)
      index = moved_from(map, permutation->movement, index);
    return map.read(source, index);
  }

  /// Such a value is left to align_epilogues, which sees whole formulas.
  static bool is_strided(Graph& graph, const Permuted& value) {
    MapBuilder map(graph, value.permutations.back()->to);
    const Expr expr = map.finish(read_permuted(map, value.source, value.permutations));
    return strided_access(expr, map.domain(), expr.result(), row_major_strides(graph[value.source].shape)).has_value();
  }

  ValueId compute_before(Graph& graph, const Node& node, const Permuted& value) {
    const DType type = graph[node.output()].type;
    MapBuilder before(graph, graph[value.source].shape);
    Index position = before.coords();
    for (const auto& permutation : value.permutations) position = permutation->destination(before, position);
    const auto read = [&](int64_t input, const Index& index) {
      const auto found = permuted_.find(node.inputs[input]);
      const bool is_alike = found != permuted_.end() && found->second.permutations == value.permutations &&
                            reads_elementwise(graph, node, node.inputs[input]);
      return is_alike ? before.read(found->second.source) : before.read(node.inputs[input], index);
    };
    const ValueId result = before.add(before.splice(node.as<Map>()->expr, position, read).back(), type);

    MapBuilder after(graph, graph[node.output()].shape);
    graph.current_origins.clear();
    const ValueId moved = after.add(read_permuted(after, result, value.permutations), type);
    permuted_[moved] = {result, value.permutations, only_feeds_arithmetic_[node.output()]};
    return moved;
  }

  std::vector<bool> only_feeds_arithmetic_;
  std::set<ValueId> products_;  ///< With what follows from them position for position.
  std::map<ValueId, Permuted> permuted_;
};

}  // namespace

Graph sink_permutations(Graph graph) {
  Sinker sinker(graph);
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) { return sinker.visit(rewriter, node); });
}

}  // namespace smelt
