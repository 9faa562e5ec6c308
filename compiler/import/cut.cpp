#include "compiler/import/cut.h"

#include <algorithm>
#include <ranges>

#include "compiler/import/inputs.h"
#include "compiler/import/model_file.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

using Names = std::set<std::string_view>;
/// For each tensor that a node gives, that node's position.
using Producers = std::unordered_map<std::string_view, int>;

/// A caller takes this many outputs as they come. More are mostly the pieces of an unrolled loop over classes.
constexpr size_t kFewOutputs = 4;

Producers producers_of(const OnnxGraph& graph) {
  Producers producers;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) producers[name] = index;
  }
  producers.erase("");
  return producers;
}

bool gives_any(const OnnxNode& node, const Names& names) {
  return std::ranges::any_of(node.outputs, [&](const std::string& name) { return names.contains(name); });
}

/// The outputs, and all that they depend on.
Names needed_names(const OnnxGraph& graph) {
  Names needed;
  for (const DeclaredPort& port : graph.outputs) needed.insert(port.name);
  for (const OnnxNode& node : graph.nodes | std::views::reverse) {
    if (!gives_any(node, needed)) continue;
    for (const std::string_view name : names_read(node)) needed.insert(name);
  }
  return needed;
}

[[noreturn]] void refuse_name(const OnnxGraph& graph, const std::string& name) {
  constexpr size_t kMostHints = 6;
  std::vector<std::string> of_node;
  std::vector<std::string> similar;
  for (const OnnxNode& node : graph.nodes | std::views::reverse) {
    for (const std::string& output : node.outputs) {
      if (node.name == name && !output.empty()) of_node.push_back(quote(output));
      if (output.find(name) != std::string::npos && similar.size() < kMostHints) similar.push_back(quote(output));
    }
  }
  throw InputError("--outputs names {}, but the model has no such tensor\n{}", quote(name),
                   !of_node.empty()   ? "that is a node, which gives " + join(of_node, ", ")
                   : !similar.empty() ? "among its tensors are " + join(similar, ", ")
                                      : "name results of its nodes, outside any subgraph or function");
}

std::vector<DeclaredPort> chosen_outputs(const OnnxGraph& graph, const std::vector<std::string>& lists) {
  const Producers producers = producers_of(graph);
  const auto exists = [&](const std::string& name) {
    return producers.contains(name) || std::ranges::count(graph.inputs, name, &DeclaredPort::name) > 0;
  };
  std::vector<DeclaredPort> ports;
  for (const std::string& list : lists) {
    for (const std::string& name : exists(list) ? std::vector{list} : split_list(list)) {
      if (!exists(name)) refuse_name(graph, name);
      require(std::ranges::count(ports, name, &DeclaredPort::name) == 0, "output {} is listed twice", quote(name));
      const auto declared = graph.annotations.find(name);
      ports.push_back(declared != graph.annotations.end() ? declared->second
                                                          : DeclaredPort{.name = name, .type_name = "undefined"});
    }
  }
  require(!ports.empty(), "--outputs names no tensor");
  return ports;
}

bool is_any_of(const OnnxNode& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.op_type) != types.end();
}

bool is_heavy(const OnnxNode& node) {
  return is_any_of(node, {"Conv",
                          "ConvTranspose",
                          "ConvInteger",
                          "QLinearConv",
                          "Gemm",
                          "MatMul",
                          "MatMulInteger",
                          "QLinearMatMul",
                          "Einsum",
                          "Attention",
                          "LSTM",
                          "GRU",
                          "RNN",
                          "FusedConv",
                          "NhwcConv",
                          "FusedGemm",
                          "FusedMatMul",
                          "GemmFastGelu",
                          "MultiHeadAttention",
                          "GroupQueryAttention"});
}

class CutFinder {
 public:
  CutFinder(const OnnxGraph& graph, const Scope& scope)
      : graph_(graph), scope_(scope), producers_(producers_of(graph)), needed_(needed_names(graph)) {
    for (const DeclaredPort& input : graph.inputs) varying_.insert(input.name);
    for (const OnnxTensor& tensor : graph.initializers) varying_.erase(tensor.name);
    for (const OnnxNode& node : graph.nodes) {
      const auto varies = [&](std::string_view name) { return varying_.contains(name); };
      if (is_any_of(node, {"Shape", "Size"}) || std::ranges::none_of(names_read(node), varies)) continue;
      varying_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  std::vector<std::string> run() const {
    int heavy_balance = 0;
    Names last;
    for (const DeclaredPort& port : graph_.outputs) add_if_computed(port.name, last);
    for (const OnnxNode& node : graph_.nodes) {
      if (!gives_any(node, needed_)) continue;
      const bool is_lost = std::ranges::any_of(node.outputs, [&](const std::string& name) { return is_tainted(name); });
      if (is_heavy(node)) heavy_balance += is_lost ? -1 : 1;
      if (!is_lost) continue;
      for (const std::string_view name : names_read(node)) add_if_computed(name, last);
    }
    if (heavy_balance < 0) return {};
    last = without_views(last);
    if (last.size() > kFewOutputs) last = narrowest_before(last);
    std::vector<std::string> cut(last.begin(), last.end());
    std::ranges::stable_sort(cut, {}, [&](const std::string& name) { return producers_.at(name); });
    return cut;
  }

 private:
  bool is_tainted(std::string_view name) const { return !name.empty() && scope_.look_up(std::string(name)).tainted; }

  /// The caller has the inputs and the constants already. A sequence is replaced by what it was made of.
  void add_if_computed(std::string_view first, Names& names) const {
    Names seen;
    for (std::vector<std::string_view> pending{first}; !pending.empty();) {
      const std::string_view name = pending.back();
      pending.pop_back();
      if (!producers_.contains(name) || !varying_.contains(name) || is_tainted(name) || !seen.insert(name).second)
        continue;
      if (scope_.look_up(std::string(name)).sequence) {
        std::ranges::copy(names_read(graph_.nodes[producers_.at(name)]), std::back_inserter(pending));
      } else {
        names.insert(name);
      }
    }
  }

  bool is_output(std::string_view name) const {
    return std::ranges::count(graph_.outputs, name, &DeclaredPort::name) > 0;
  }

  /// Without the tensors that only rearrange another of them.
  Names without_views(const Names& names) const {
    Names kept = names;
    for (const std::string_view name : names) {
      for (std::string_view source = name; producers_.contains(source) && !is_output(name);) {
        const OnnxNode& node = graph_.nodes[producers_.at(source)];
        if (!is_any_of(node, {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"})) break;
        source = node.inputs.at(0);
        if (names.contains(source)) kept.erase(name);
      }
    }
    return kept;
  }

  /// Gives the light nodes to the caller, from the last on, and returns the first of the smallest cuts on the way.
  Names narrowest_before(Names cut) const {
    Names narrowest = cut;
    for (const OnnxNode& node : graph_.nodes | std::views::reverse) {
      const auto is_input = [&](std::string_view name) {
        return varying_.contains(name) && !producers_.contains(name);
      };
      const std::vector<std::string_view> read = names_read(node);
      if (!gives_any(node, cut) || is_heavy(node) || std::ranges::any_of(read, is_input)) continue;
      for (const std::string& name : node.outputs) {
        if (!is_output(name)) cut.erase(name);
      }
      if (gives_any(node, cut)) continue;
      for (const std::string_view name : read) add_if_computed(name, cut);
      if (cut.size() < narrowest.size()) narrowest = cut;
    }
    return narrowest;
  }

  const OnnxGraph& graph_;
  const Scope& scope_;
  Producers producers_;
  Names needed_;
  Names varying_;  ///< Those that depend on the values of an input.
};

}  // namespace

void cut_model(OnnxGraph& graph, ImportOptions& options) {
  if (options.outputs.empty()) return;
  graph.outputs = chosen_outputs(graph, options.outputs);
  options.outputs.clear();
  // These outlive the nodes that they came from.
  std::set<std::string> needed;
  for (const std::string_view name : needed_names(graph)) needed.emplace(name);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  std::erase_if(graph.nodes, [&](const OnnxNode& node) { return std::ranges::none_of(node.outputs, is_needed); });
  for (const OnnxTensor& tensor : graph.initializers) {
    if (!is_needed(tensor.name)) options.trainable.erase(tensor.name);
  }
  std::erase_if(graph.initializers, [&](const OnnxTensor& tensor) { return !is_needed(tensor.name); });

  const std::set<std::string> dimensions = dimension_names(graph.inputs);
  for (const DeclaredPort& input : graph.inputs) {
    if (is_needed(input.name)) continue;
    options.shapes.erase(input.name);
    options.constants.erase(input.name);
    options.formats.erase(input.name);
  }
  std::erase_if(graph.inputs, [&](const DeclaredPort& input) { return !is_needed(input.name); });
  const std::set<std::string> remaining = dimension_names(graph.inputs);
  for (const std::string& name : dimensions) {
    if (!remaining.contains(name)) options.dims.erase(name);
  }
}

std::vector<std::string> suggest_cut(const OnnxGraph& graph, const Scope& scope) {
  return CutFinder(graph, scope).run();
}

}  // namespace smelt::importer
