#include "compiler/plan/lower/groups.h"

#include <algorithm>

#include "compiler/backends/cudnn/fusion.h"
#include "compiler/ir/access.h"
#include "compiler/ir/expanded_term.h"
#include "compiler/ir/few_rows.h"
#include "compiler/ir/packed_matrix.h"
#include "compiler/plan/lower/extract.h"

namespace smelt {
namespace {

/// A contraction with no more terms per result than this, or no more rows, gains little from tensor cores.
constexpr int64_t kFewTerms = 64;
constexpr int64_t kFewRows = 8;
constexpr size_t kMostOperands = 48;

class Proposer {
 public:
  Proposer(const Graph& graph, bool allow_tf32)
      : graph_(graph),
        uses_(graph),
        allow_tf32_(allow_tf32),
        epilogue_of_(graph.nodes.size(), Uses::kNone),
        is_epilogue_(graph.nodes.size()),
        always_fused_(graph.nodes.size()) {}

  std::vector<Group> run() {
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) assign_epilogue(index);
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const Node& node = graph_.nodes[index];
      if (!must_run(graph_, node) || always_fused_[index]) continue;
      node.is<Map>() ? propose({index}) : propose_around(index);
    }
    mark_base_cover();
    return std::move(groups_);
  }

 private:
  /// From the last node on, each that is still uncovered takes the largest group that ends with it.
  void mark_base_cover() {
    std::vector<Group*> largest(graph_.nodes.size());
    for (Group& group : groups_) {
      Group*& known = largest[group.nodes.back()];
      if (known == nullptr || known->nodes.size() < group.nodes.size()) known = &group;
    }
    for (auto last = largest.rbegin(); last != largest.rend(); ++last) {
      if (*last == nullptr) continue;
      Group& group = **last;
      group.is_base = true;
      for (const int member : group.nodes) largest[member] = nullptr;
    }
  }

  /// The node that gives a value to `reader` alone, or kNone.
  int private_producer(ValueId value, int reader) const {
    const int producer = uses_.producer(value);
    return producer != Uses::kNone && uses_.sole_consumer(value) == reader && !is_free(graph_.nodes[producer])
               ? producer
               : Uses::kNone;
  }

  /// Of the nodes whose results a Map could finish, it goes with the last contraction, or else the last node.
  void assign_epilogue(int index) {
    const Node& map = graph_.nodes[index];
    if (!map.is<Map>() || !must_run(graph_, map)) return;
    std::pair<bool, int> best{false, Uses::kNone};
    for (const ValueId input : map.inputs) {
      const int producer = private_producer(input, index);
      if (producer == Uses::kNone || !takes_epilogue(graph_.nodes[producer]) || !reads_elementwise(graph_, map, input))
        continue;
      best = std::max(best, {is_contraction(graph_.nodes[producer]), producer});
    }
    if (best.second == Uses::kNone) return;
    epilogue_of_[best.second] = index;
    is_epilogue_[index] = true;
  }

  bool is_light(const Node& node) const {
    const Shape& weights = graph_[node.inputs[1]].shape;
    if (node.is<Conv>()) return element_count(weights) <= kFewTerms * weights[0];
    return weights.end()[-2] <= kFewTerms || graph_[node.output()].size() <= kFewRows * weights.back();
  }

  bool converts_input(const Node& map) const {
    const auto is_input = [&](ValueId id) { return uses_.is_input(id); };
    return std::ranges::count_if(map.inputs, is_input) == 1 &&
           std::ranges::all_of(map.inputs, [&](ValueId id) { return is_input(id) || graph_[id].constant; });
  }

  bool may_compute_as_it_reads(const Node& node, const Node& map) const {
    if (node.is<Attention>()) return expands_term(graph_, map, node);
    if (!is_contraction(node)) return takes_epilogue(node);
    // A contraction reads each element many times over, so it takes on no arithmetic but a conversion of the input.
    // With few rows it reads each weight once.
    return is_light(node) &&
           (is_movement(map) || converts_input(map) || (is_matrix_vector(graph_, node) && packed_matrix(graph_, map)));
  }

  std::vector<int> prologues_of(int index) const {
    const Node& node = graph_.nodes[index];
    std::vector<int> prologues;
    for (const ValueId input : node.inputs) {
      const int producer = private_producer(input, index);
      if (producer == Uses::kNone || is_epilogue_[producer] || !graph_.nodes[producer].is<Map>()) continue;
      const Node& map = graph_.nodes[producer];
      if (!must_run(graph_, map) || !may_compute_as_it_reads(node, map)) continue;
      if (std::ranges::find(prologues, producer) == prologues.end()) prologues.push_back(producer);
    }
    std::ranges::sort(prologues);
    return prologues;
  }

  void propose_around(int index) {
    const Node& node = graph_.nodes[index];
    const int epilogue = epilogue_of_[index];
    std::vector<int> core{index};
    if (epilogue != Uses::kNone) {
      core.push_back(epilogue);
      always_fused_[epilogue] =
          !is_contraction(node) || cudnn::always_fuses(graph_, uses_, node, graph_.nodes[epilogue]);
      if (!always_fused_[epilogue]) propose({index});
    }
    propose(core);
    std::vector<int> whole = prologues_of(index);
    if (whole.empty()) return;
    whole.insert(whole.end(), core.begin(), core.end());
    propose(whole);
    if (groups_.back().operands.size() > kMostOperands) groups_.pop_back();
  }

  void propose(std::vector<int> nodes) {
    groups_.push_back(extract_group(graph_, uses_, std::move(nodes), allow_tf32_));
  }

  const Graph& graph_;
  Uses uses_;
  bool allow_tf32_;
  std::vector<int> epilogue_of_;
  std::vector<bool> is_epilogue_;
  std::vector<bool> always_fused_;
  std::vector<Group> groups_;
};

}  // namespace

std::vector<Group> propose_groups(const Graph& graph, bool allow_tf32) { return Proposer(graph, allow_tf32).run(); }

std::vector<Group> prune_groups(std::vector<Group>& groups, const std::function<bool(const Group&)>& unwanted) {
  std::vector<Group> kept;
  std::vector<Group> pruned;
  for (Group& group : groups) (!group.is_base && unwanted(group) ? pruned : kept).push_back(std::move(group));
  groups = std::move(kept);
  return pruned;
}

bool must_run(const Graph& graph, const Node& node) {
  return !is_free(node) && std::ranges::any_of(node.outputs, [&](ValueId id) { return graph[id].size() > 0; });
}

}  // namespace smelt
