#include "compiler/passes/split/split.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/split/demand.h"
#include "compiler/support/checked.h"
#include "compiler/support/error.h"

namespace smelt {
namespace {

bool leaves(const Uses& uses, ValueId value, int end) {
  return uses.is_output(value) || (!uses.consumers(value).empty() && uses.consumers(value).back() >= end);
}

/// Narrows a box to one of equal shares, of which the last may be short. Returns false where nothing is left for it.
bool take_share(Box& box, std::optional<int64_t> axis, int64_t share, int64_t shares) {
  if (!axis) return share == 0;
  const int64_t length = ceil_div(box.end[*axis], shares);
  box.begin[*axis] = share * length;
  box.end[*axis] = std::min(box.end[*axis], (share + 1) * length);
  return box.begin[*axis] < box.end[*axis];
}

/// Appends the nodes that replace one cut.
class Splitter {
 public:
  Splitter(Graph& graph, const std::vector<Node>& nodes, const Uses& uses, const Cut& cut)
      : graph_(graph), nodes_(nodes), uses_(uses), cut_(cut), pieces_(cut.batch_pieces * cut.space_pieces) {
    has_channels_ = std::any_of(nodes.begin() + cut.first, nodes.begin() + cut.end,
                                [](const Node& node) { return node.is<Conv>() || node.is<Pool>(); });
  }

  void run() {
    std::vector<const Node*> divided;
    std::vector<const Node*> whole;
    for (int index = cut_.end - 1; index >= cut_.first; --index) {
      const Node& node = nodes_[index];
      const bool divides = try_to_divide(node);
      (divides ? divided : whole).push_back(&node);
      if (!divides) needed_whole_.insert(node.inputs.begin(), node.inputs.end());
    }
    for (auto node = whole.rbegin(); node != whole.rend(); ++node) graph_.nodes.push_back(**node);
    std::ranges::reverse(divided);
    for (size_t piece = 0; piece < pieces_.size(); ++piece) {
      for (const Node* node : divided) clone(*node, piece);
    }
    for (const Node* node : divided) {
      if (leaves(uses_, node->output(), cut_.end)) join(*node);
    }
  }

 private:
  /// All by the value of the whole graph.
  struct Piece {
    std::map<ValueId, Box> wanted;
    std::map<ValueId, Demand> demands;
    std::map<ValueId, ValueId> blocks;  ///< What the clones give.
    std::map<ValueId, ValueId> shares;  ///< Those without their halos, for the values that leave.
  };

  /// The outermost that is long enough, since a block along that has no gaps.
  std::optional<int64_t> space_axis(const Shape& shape) const {
    std::optional<int64_t> best;
    for (int64_t axis = has_channels_ ? 2 : 1; axis < std::ssize(shape); ++axis) {
      if (!best || (shape[*best] < cut_.space_pieces && shape[axis] > shape[*best])) best = axis;
    }
    return best;
  }

  std::optional<Box> share_of(ValueId value, int64_t piece) const {
    if (!leaves(uses_, value, cut_.end)) return std::nullopt;
    Box box = Box::whole(graph_[value].shape);
    const std::optional<int64_t> batch_axis = box.end.empty() ? std::nullopt : std::optional<int64_t>(0);
    const bool has_share =
        take_share(box, batch_axis, piece / cut_.space_pieces, cut_.batch_pieces) &&
        take_share(box, space_axis(graph_[value].shape), piece % cut_.space_pieces, cut_.space_pieces);
    return has_share ? std::optional(box) : std::nullopt;
  }

  static void want(Piece& piece, ValueId value, const Box& box) {
    piece.wanted.try_emplace(value, box).first->second.include(box);
  }

  /// Its readers have been visited, so it is known what each piece wants of it.
  bool try_to_divide(const Node& node) {
    const ValueId result = node.output();
    const auto is_empty = [&](ValueId id) { return graph_[id].size() == 0; };
    if (node.outputs.size() > 1 || needed_whole_.contains(result) || is_empty(result) ||
        std::ranges::any_of(node.inputs, is_empty)) {
      return false;
    }
    std::vector<std::pair<Piece*, Demand>> demands;
    for (int64_t index = 0; index < std::ssize(pieces_); ++index) {
      Piece& piece = pieces_[index];
      if (const std::optional<Box> share = share_of(result, index)) want(piece, result, *share);
      if (!piece.wanted.contains(result)) continue;
      demands.emplace_back(&piece, demand_of(graph_, node, piece.wanted.at(result)));
      if (demands.back().second.result.shape() == graph_[result].shape) return false;
    }
    for (auto& [piece, demand] : demands) {
      for (size_t i = 0; i < node.inputs.size(); ++i) want(*piece, node.inputs[i], demand.inputs[i]);
      piece->demands.emplace(result, std::move(demand));
    }
    return true;
  }

  ValueId block_of(const Piece& piece, ValueId value, const Box& box, bool for_contraction = false) {
    Dims starts = box.begin;
    if (const auto block = piece.blocks.find(value); block != piece.blocks.end()) {
      for (size_t axis = 0; axis < starts.size(); ++axis) starts[axis] -= piece.demands.at(value).result.begin[axis];
      value = block->second;
    }
    if (graph_[value].shape == box.shape()) return value;
    const ValueId block = crop(graph_, value, box.shape(), starts);
    // Where the reader needs a copy, the crop stays a view. Its offset then is not in the kernel, which pieces share.
    return for_contraction && !graph_[value].constant ? copy(graph_, block, graph_[block].type) : block;
  }

  ValueId clone_map(const Node& node, const Piece& piece, const Demand& demand) {
    std::vector<ValueId> sources = node.inputs;
    for (size_t i = 0; i < sources.size(); ++i) {
      if (!graph_[sources[i]].constant) sources[i] = block_of(piece, sources[i], demand.inputs[i]);
    }
    MapBuilder map(graph_, demand.result.shape());
    const auto read = [&](int64_t input, Index index) {
      for (size_t axis = 0; axis < index.size() && !graph_[sources[input]].constant; ++axis) {
        index[axis] = index[axis] - demand.inputs[input].begin[axis];
      }
      return map.read(sources[input], index);
    };
    const Scalar element = map.splice(node.as<Map>()->expr, coords_within(map, demand.result), read).back();
    return map.add(element, graph_[node.output()].type);
  }

  ValueId clone_operation(const Node& node, const Piece& piece, const Demand& demand) {
    std::vector<ValueId> operands;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      operands.push_back(block_of(piece, node.inputs[i], demand.inputs[i], is_contraction(node)));
    }
    return graph_.add(demand.op, operands, graph_[node.output()].type);
  }

  void clone(const Node& node, size_t index) {
    Piece& piece = pieces_[index];
    const ValueId result = node.output();
    if (!piece.demands.contains(result)) return;
    const Demand& demand = piece.demands.at(result);
    graph_.current_origins = node.origins;
    const ValueId block = node.is<Map>() ? clone_map(node, piece, demand) : clone_operation(node, piece, demand);
    SMELT_CHECK(graph_[block].shape == demand.result.shape());
    piece.blocks[result] = block;
    const std::optional<Box> share = share_of(result, static_cast<int64_t>(index));
    if (!share) return;
    // The Concat comes after all pieces. A copy that it needed would too, and keep every block alive until then.
    const ValueId own = block_of(piece, result, *share);
    const bool is_placeable = own != block || (node.is<Map>() && !is_contracted_within(result));
    piece.shares[result] = is_placeable ? own : copy(graph_, own, graph_[own].type);
  }

  bool is_contracted_within(ValueId value) const {
    return std::ranges::any_of(uses_.consumers(value),
                               [&](int reader) { return reader < cut_.end && is_contraction(nodes_[reader]); });
  }

  void join(const Node& node) {
    const ValueId result = node.output();
    graph_.current_origins = node.origins;
    std::vector<ValueId> rows;
    for (auto piece = pieces_.begin(); piece != pieces_.end(); piece += cut_.space_pieces) {
      std::vector<ValueId> row;
      std::for_each(piece, piece + cut_.space_pieces, [&](const Piece& each) {
        if (each.shares.contains(result)) row.push_back(each.shares.at(result));
      });
      if (row.size() > 1) row = {graph_.add(Concat{space_axis(graph_[result].shape).value()}, row)};
      rows.insert(rows.end(), row.begin(), row.end());
    }
    if (rows.size() > 1) graph_.add(Concat{0}, rows);
    graph_.nodes.back().outputs = {result};
  }

  Graph& graph_;
  const std::vector<Node>& nodes_;
  const Uses& uses_;
  Cut cut_;
  bool has_channels_ = false;
  std::vector<Piece> pieces_;
  std::set<ValueId> needed_whole_;
};

}  // namespace

Graph split_graph(Graph graph, const std::vector<Cut>& cuts) {
  if (cuts.empty()) return graph;
  const Uses uses(graph);
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  int done = 0;
  for (const Cut& cut : cuts) {
    SMELT_CHECK(done <= cut.first && cut.first < cut.end && cut.end <= std::ssize(nodes));
    graph.nodes.insert(graph.nodes.end(), nodes.begin() + done, nodes.begin() + cut.first);
    Splitter(graph, nodes, uses, cut).run();
    done = cut.end;
  }
  graph.nodes.insert(graph.nodes.end(), nodes.begin() + done, nodes.end());
  return prune(std::move(graph));
}

int64_t batch_of(const Graph& graph, int first, int end) {
  const Uses uses(graph);
  std::pair<int64_t, int64_t> largest{0, 1};
  for (int index = first; index < end; ++index) {
    const Value& value = graph[graph.nodes[index].output()];
    if (value.rank() == 0 || value.size() == 0 || !leaves(uses, graph.nodes[index].output(), end)) continue;
    largest = std::max(largest, {value.size(), value.shape[0]});
  }
  return largest.second;
}

}  // namespace smelt
