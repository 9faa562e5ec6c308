#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/access.h"
#include "compiler/ir/few_rows.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/packed_matrix.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace smelt {
namespace {

/// Each part then starts at a multiple of 16 bytes, so that tensor cores can read it in place.
constexpr int64_t kColumnMultiple = 8;
constexpr ValueId kNoBias = -1;

class Merger {
 public:
  Merger(Graph& graph, bool gates)
      : graph_(graph), gates_(gates), uses_(graph), nodes_(std::exchange(graph.nodes, {})) {}

  void run() {
    std::vector<bool> is_merged(nodes_.size());
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (is_merged[index]) continue;
      std::vector<const Node*> siblings;
      // Only neighbours merge, since the others' results would be alive for longer.
      for (size_t next = index; next < nodes_.size() && may_merge(nodes_[index]); ++next) {
        if (!is_contraction(nodes_[next])) continue;
        if (!may_merge(nodes_[next]) || !are_siblings(nodes_[index], nodes_[next])) break;
        siblings.push_back(&nodes_[next]);
        is_merged[next] = true;
      }
      siblings.size() > 1 ? merge(siblings) : graph_.nodes.push_back(nodes_[index]);
    }
  }

 private:
  bool may_merge(const Node& node) const {
    if (!node.is<MatMul>() || multiplies_bytes(graph_, node) || graph_[node.output()].size() == 0) return false;
    const Value& weights = graph_[node.inputs[1]];
    const auto is_constant = [&](ValueId id) { return graph_[id].constant && graph_[id].type == weights.type; };
    const bool is_packed = node.inputs.size() == 2 && packing_of(node);
    return (is_packed || std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant)) &&
           has_shared_weights(graph_, node) && weights.shape.back() % kColumnMultiple == 0 &&
           (gates_ ? is_half_of_gate(node) : !may_take_epilogue(node));
  }

  std::optional<PackedMatrix> packing_of(const Node& node) const {
    const int producer = uses_.producer(node.inputs[1]);
    std::optional<PackedMatrix> matrix =
        producer != Uses::kNone ? packed_matrix(graph_, nodes_[producer]) : std::nullopt;
    return matrix && are_constant(graph_, nodes_[producer].inputs) ? matrix : std::nullopt;
  }

  /// What two packed matrices must have in common to be joined.
  Dims packing_key(const Node& node) const {
    const std::optional<PackedMatrix> matrix = packing_of(node);
    if (!matrix) return {};
    return {matrix->bits, matrix->block, graph_[matrix->zeros].shape.end()[-2],
            static_cast<int64_t>(graph_[matrix->scales].type)};
  }

  bool is_half_of_gate(const Node& node) const {
    const int index = uses_.sole_consumer(node.output());
    // A decoder's variant for prompts follows that for tokens, so that the two share the weights.
    const bool has_state = graph_.lengths && !graph_.lengths->states.empty();
    if (index == Uses::kNone || !(is_matrix_vector(graph_, node) || has_state) || !nodes_[index].is<Map>())
      return false;
    const Node& reader = nodes_[index];
    return std::ranges::count_if(reader.inputs, [&](ValueId id) {
             const int producer = uses_.producer(id);
             return producer != Uses::kNone && nodes_[producer].is<MatMul>() && reads_elementwise(graph_, reader, id);
           }) == 2;
  }

  bool may_take_epilogue(const Node& node) const {
    const int index = uses_.sole_consumer(node.output());
    if (index == Uses::kNone) return false;
    const Node& reader = nodes_[index];
    return reader.is<Map>() && (!is_movement(reader) || uses_.is_output(reader.output())) &&
           loads_of(reader, node.output()).size() == 1 &&
           graph_[reader.output()].size() == graph_[node.output()].size();
  }

  bool are_siblings(const Node& a, const Node& b) const {
    return a.inputs[0] == b.inputs[0] && graph_[a.inputs[1]].type == graph_[b.inputs[1]].type &&
           graph_[a.output()].type == graph_[b.output()].type && packing_key(a) == packing_key(b) &&
           (!gates_ || uses_.sole_consumer(a.output()) == uses_.sole_consumer(b.output()));
  }

  /// Sets input number `input` of the siblings side by side, with zeros where one has none. Layers that share their
  /// weights share the result.
  ValueId side_by_side(const std::vector<const Node*>& siblings, size_t input) {
    Dims key;
    for (const Node* node : siblings) {
      key.insert(key.end(), {input < node->inputs.size() ? node->inputs[input] : kNoBias, columns_of(*node)});
    }
    if (const auto known = joined_.find(key); known != joined_.end()) return known->second;

    const DType type = graph_[siblings[0]->inputs[1]].type;
    if (std::optional<PackedMatrix> matrix = packing_of(*siblings[0])) {
      for (const auto member : {&PackedMatrix::codes, &PackedMatrix::zeros, &PackedMatrix::scales}) {
        std::vector<ValueId> parts;
        for (const Node* node : siblings) parts.push_back(packing_of(*node).value().*member);
        (*matrix).*member = join_columns(graph_, parts);
      }
      return add_unpacking(graph_, *matrix, type);
    }
    std::vector<ValueId> parts;
    for (const Node* node : siblings) {
      parts.push_back(input < node->inputs.size() ? node->inputs[input]
                                                  : graph_.add_constant(Tensor(type, {columns_of(*node)})));
    }
    return joined_[key] = join_columns(graph_, parts);
  }

  int64_t columns_of(const Node& node) const { return graph_[node.output()].shape.back(); }

  void merge(const std::vector<const Node*>& siblings) {
    std::vector<ValueId> operands{siblings[0]->inputs[0], side_by_side(siblings, 1)};
    if (std::ranges::any_of(siblings, [](const Node* node) { return node->inputs.size() == 3; })) {
      operands.push_back(side_by_side(siblings, 2));
    }
    graph_.current_origins.clear();
    for (const Node* node : siblings) merge_origins(graph_.current_origins, node->origins);
    const ValueId whole = graph_.add(MatMul{}, operands, graph_[siblings[0]->output()].type);
    std::vector<ValueId> parts;
    for (const Node* node : siblings) parts.push_back(node->output());
    split_columns(graph_, whole, parts);
  }

  Graph& graph_;
  bool gates_;
  Uses uses_;
  std::vector<Node> nodes_;
  std::map<Dims, ValueId> joined_;
};

}  // namespace

Graph merge_siblings(Graph graph) {
  Merger(graph, false).run();
  return prune(std::move(graph));
}

Graph merge_gates(Graph graph) {
  Merger(graph, true).run();
  return prune(std::move(graph));
}

}  // namespace smelt
