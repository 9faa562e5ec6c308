#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/expanded_term.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/origins.h"
#include "compiler/ir/packed_matrix.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/tape.h"
#include "compiler/passes/passes.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// A result may always have this many elements, and twice those of its inputs.
constexpr int64_t kSmallElements = 4096;
/// What folding may add to the weights beyond that, in all. The rest is computed on every run.
constexpr int64_t kGrowthBytes = int64_t{256} << 20;

struct FoldRules {
  bool widens_bytes = true;
  bool expands_terms = false;
};

class Folder {
 public:
  Folder(Graph& graph, FoldRules rules) : graph_(graph), uses_(graph), rules_(rules) {}

  bool fold(const Node& node) {
    if ((uses_.is_output(node.output()) && node.is<Map>()) || node.is<Custom>()) return false;
    if (std::ranges::all_of(node.outputs, [&](ValueId id) { return graph_[id].size() == 0; })) {
      for (const ValueId id : node.outputs) graph_[id].constant = Tensor(graph_[id].type, graph_[id].shape);
      return true;
    }
    std::vector<Tensor> inputs;
    int64_t input_elements = 0;
    for (const ValueId id : node.inputs) {
      const Value& input = graph_[id];
      if (!input.constant && input.size() > 0) return false;
      inputs.push_back(input.constant ? *input.constant : Tensor(input.type, input.shape));
      input_elements += input.size();
    }
    if (stays_narrow(node) || !may_grow(node, input_elements)) return false;
    Value& result = graph_[node.output()];
    const auto is_wide = [&](ValueId id) { return graph_[id].type == DType::F32 && own_types_.contains(id); };
    if (is_half(result.type) && !uses_.is_output(node.output()) &&
        (computes(node) || std::ranges::any_of(node.inputs, is_wide)))
      own_types_[node.output()] = std::exchange(result.type, DType::F32);
    const std::vector<Tensor> results = record_results(graph_, node, evaluate(node, inputs));
    for (size_t i = 0; i < results.size(); ++i) set_constant(graph_, node.outputs[i], results[i], node.inputs);
    return true;
  }

  /// Gives the large results that `nodes` read their own types back.
  void narrow_results(const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      for (const ValueId id : node.inputs) {
        Value& value = graph_[id];
        if (!own_types_.contains(id) || value.size() <= kSmallElements) continue;
        value.type = own_types_.at(id);
        value.constant = convert_constant(value, value.type);
      }
    }
  }

 private:
  /// Whether a node's result may need rounding.
  static bool computes(const Node& node) {
    if (!node.is<Map>()) return !node.is<Concat>() && node.outputs.size() == 1;
    return node.as<Map>()->expr.result().op > Op::Select;
  }

  bool stays_narrow(const Node& node) const {
    const Value& result = graph_[node.output()];
    const auto is_widened = [&](ValueId id) {
      return is_byte(graph_[id].type) && graph_[id].byte_size() < result.byte_size();
    };
    // A zero point is no weight.
    const auto is_most = [&](ValueId id) { return 4 * graph_[id].size() >= result.size(); };
    if (!node.is<Map>() || std::ranges::none_of(node.inputs, [&](ValueId id) { return is_widened(id) && is_most(id); }))
      return false;
    const auto looks_up = [&](int reader) {
      return graph_.nodes[reader].is<Map>() && graph_.nodes[reader].as<Map>()->expr.contains(Op::CheckIndex);
    };
    return !rules_.widens_bytes || packed_matrix(graph_, node) ||
           (result.size() > kSmallElements && std::ranges::all_of(uses_.consumers(node.output()), looks_up));
  }

  bool may_grow(const Node& node, int64_t input_elements) {
    const Value& result = graph_[node.output()];
    if (result.size() <= std::max(kSmallElements, 2 * input_elements)) return true;
    const auto is_map = [&](int reader) { return graph_.nodes[reader].is<Map>(); };
    if (node.is<Map>() && std::ranges::all_of(uses_.consumers(node.output()), is_map)) return false;
    const int reader = uses_.sole_consumer(node.output());
    if (!rules_.expands_terms && reader != Uses::kNone && expands_term(graph_, node, graph_.nodes[reader]))
      return false;
    if (result.byte_size() > kGrowthBytes - grown_) return false;
    grown_ += result.byte_size();
    return true;
  }

  std::vector<Tensor> evaluate(const Node& node, const std::vector<Tensor>& inputs) const {
    try {
      return reference::evaluate(graph_, node, inputs);
    } catch (const InputError& error) {
      if (node.origins.empty()) throw;
      throw InputError("{} node {}: {}", node.origins[0].op_type, quote(node.origins[0].name), error.what());
    }
  }

  Graph& graph_;
  Uses uses_;
  FoldRules rules_;
  int64_t grown_ = 0;
  std::map<ValueId, DType> own_types_;  ///< Of the 16-bit results that are held in F32.
};

Graph fold(Graph graph, FoldRules rules) {
  Folder folder(graph, rules);
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    if (!working_on(node.origins, [&] { return folder.fold(node); })) kept.push_back(std::move(node));
  }
  folder.narrow_results(kept);
  graph.nodes = std::move(kept);
  return prune(std::move(graph));
}

}  // namespace

Graph fold_constants(Graph graph) { return fold(std::move(graph), {}); }
Graph fold_around_bytes(Graph graph) { return fold(std::move(graph), {.widens_bytes = false}); }
Graph fold_expanded_terms_too(Graph graph) { return fold(std::move(graph), {.expands_terms = true}); }

}  // namespace smelt
