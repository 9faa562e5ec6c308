// The checks of model_file.h that concern how nodes, subgraphs and functions refer to each other.

#include <algorithm>
#include <set>
#include <unordered_map>

#include "compiler/import/limits.h"
#include "compiler/import/model_file.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

constexpr int kNoNode = -1;

/// For each name that a graph defines, the node that gives it, or kNoNode.
std::unordered_map<std::string_view, int> find_producers(const OnnxGraph& graph) {
  std::unordered_map<std::string_view, int> producers;
  const auto define = [&](const std::string& name, int node) {
    if (producers.emplace(name, node).second) return;
    throw InputError("the tensor {} is defined twice\neach name in an ONNX graph has one source", quote(name));
  };
  for (const DeclaredPort& input : graph.inputs) define(input.name, kNoNode);
  std::set<std::string_view> initialised;
  for (const OnnxTensor& tensor : graph.initializers) {
    if (!initialised.insert(tensor.name).second || !producers.contains(tensor.name)) define(tensor.name, kNoNode);
  }
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (!name.empty()) define(name, index);
    }
  }
  return producers;
}

/// A node of the depth-first search, and the names that it has yet to follow.
struct Visit {
  int node;
  std::string_view reached_by;
  std::vector<std::string_view> pending;
};

[[noreturn]] void refuse_cycle(const std::vector<Visit>& path, int node, std::string_view name) {
  constexpr size_t kMostNames = 8;
  std::vector<std::string> names{quote(name)};
  for (auto visit = path.rbegin(); visit->node != node; ++visit) {
    if (names.size() <= kMostNames) names.push_back(names.size() < kMostNames ? quote(visit->reached_by) : "...");
  }
  throw InputError("the graph has a cycle: {} -> {}\nno tensor may depend on itself", join(names, " -> "), quote(name));
}

/// Counts nodes as they will be once functions are expanded, without expanding them.
class ExpansionCounter {
 public:
  explicit ExpansionCounter(const OnnxModel& model) : model_(model) {}

  int64_t count(const OnnxGraph& graph, int depth) {
    if (depth > kMostNesting) throw InputError("subgraphs and functions nest more than {} deep", kMostNesting);
    int64_t total = std::ssize(graph.nodes);
    for (const OnnxNode& node : graph.nodes) {
      for (const OnnxAttribute& attribute : node.attributes) {
        if (attribute.graph) total += count(*attribute.graph, depth + 1);
      }
      if (const OnnxFunction* function = model_.function_of(node)) total += count(*function, node, depth + 1);
      if (total > kMostNodes) {
        throw InputError("the model has more than {} nodes, counting each call of a function in full", kMostNodes);
      }
    }
    return total;
  }

 private:
  static constexpr int64_t kBeingCounted = -1;

  int64_t count(const OnnxFunction& function, const OnnxNode& call, int depth) {
    const auto [entry, is_new] = counts_.try_emplace(&function, kBeingCounted);
    if (is_new) entry->second = count(function.body, depth);
    if (entry->second == kBeingCounted) throw InputError("the function {} calls itself", quote(call.full_type()));
    return entry->second;
  }

  const OnnxModel& model_;
  std::map<const OnnxFunction*, int64_t> counts_;
};

void refuse_captures(const OnnxGraph& graph, const std::string& owner) {
  if (graph.captures.empty()) return;
  throw InputError("{} reads the tensor {}, which no input, initialiser or node defines", owner,
                   quote(graph.captures.front()));
}

}  // namespace

std::vector<std::string_view> names_read(const OnnxNode& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const OnnxAttribute& attribute : node.attributes) {
    if (attribute.graph) names.insert(names.end(), attribute.graph->captures.begin(), attribute.graph->captures.end());
  }
  std::erase(names, "");
  return names;
}

void order_nodes(OnnxGraph& graph) {
  const std::unordered_map<std::string_view, int> producers = find_producers(graph);
  std::set<std::string> captures;
  const auto producer_of = [&](std::string_view name) {
    const auto found = producers.find(name);
    if (found != producers.end()) return found->second;
    captures.emplace(name);
    return kNoNode;
  };

  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(graph.nodes.size(), State::New);
  std::vector<int> order;
  std::vector<Visit> path;
  const auto open = [&](int node, std::string_view name) {
    if (node == kNoNode || states[node] == State::Done) return;
    if (states[node] == State::Open) refuse_cycle(path, node, name);
    states[node] = State::Open;
    path.push_back({node, name, names_read(graph.nodes[node])});
  };
  for (int root = 0; root < std::ssize(graph.nodes); ++root) {
    for (open(root, ""); !path.empty();) {
      Visit& visit = path.back();
      if (visit.pending.empty()) {
        states[visit.node] = State::Done;
        order.push_back(visit.node);
        path.pop_back();
      } else {
        const std::string_view name = visit.pending.back();
        visit.pending.pop_back();
        open(producer_of(name), name);
      }
    }
  }
  for (const DeclaredPort& output : graph.outputs) producer_of(output.name);

  graph.captures.assign(captures.begin(), captures.end());
  std::vector<OnnxNode> sorted;
  for (const int index : order) sorted.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(sorted);
}

void check_structure(const OnnxModel& model) {
  refuse_captures(model.graph, "the graph");
  for (const auto& [key, function] : model.functions) {
    refuse_captures(function.body, "the function " + quote(std::get<1>(key)));
  }
  if (model.graph.outputs.empty()) throw InputError("the model has no outputs");
  ExpansionCounter(model).count(model.graph, 0);
}

}  // namespace smelt::importer
