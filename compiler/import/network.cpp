#include "compiler/import/network.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "compiler/import/cut.h"
#include "compiler/import/model_file.h"
#include "compiler/import/tensor_identity.h"
#include "compiler/support/hash.h"
#include "compiler/support/large_memory.h"

namespace smelt {
namespace importer {
namespace {

std::string hash_of(const Tensor& tensor) {
  std::string pieces;
  constexpr int64_t kPiece = int64_t{1} << 20;
  for (int64_t first = 0; first < tensor.byte_size(); first += kPiece) {
    const std::string_view piece = tensor.byte_view().substr(first, kPiece);
    pieces += fingerprint(piece);
    note_traffic(std::ssize(piece));
  }
  return fingerprint(pieces);
}

/// With its length, so that no text can pass for two.
std::string word(std::string_view text) { return fmt::format(" {}:{}", text.size(), text); }

/// The nodes that the outputs need, each after those that it reads.
std::vector<const OnnxNode*> depth_first(const OnnxGraph& graph) {
  std::unordered_map<std::string_view, const OnnxNode*> producers;
  for (const OnnxNode& node : graph.nodes) {
    for (const std::string& name : node.outputs) producers[name] = &node;
  }
  std::vector<const OnnxNode*> order;
  std::set<const OnnxNode*> opened;
  std::vector<std::pair<const OnnxNode*, bool>> pending;
  const auto need = [&](std::string_view name) {
    if (!name.empty() && producers.contains(name)) pending.emplace_back(producers.at(name), false);
  };
  for (const DeclaredPort& port : graph.outputs | std::views::reverse) need(port.name);
  while (!pending.empty()) {
    const auto [node, is_ready] = pending.back();
    pending.pop_back();
    if (is_ready) order.push_back(node);
    if (!opened.insert(node).second) continue;
    pending.emplace_back(node, true);
    std::ranges::for_each(names_read(*node) | std::views::reverse, need);
  }
  return order;
}

class Describer {
 public:
  Describer(const OnnxModel& model, const ImportOptions& options) : model_(model), options_(options) {}

  Network run() {
    Names names{.opsets = &model_.opsets};
    declare_initialisers(model_.graph, names);
    Network::Node inputs;
    for (const DeclaredPort& port : model_.graph.inputs) {
      if (const auto given = options_.constants.find(port.name); given != options_.constants.end()) {
        const Tensor& tensor = given->second;
        names.meanings[port.name] = Network::Use{.name = port.name,
                                                 .tensor = number_of_constant_input(port.name, options_),
                                                 .type = {tensor.type(), tensor.shape()},
                                                 .is_number = options_.numbers.contains(port.name),
                                                 .read = [tensor] { return tensor; }};
      } else if (!names.meanings.try_emplace(port.name, " input" + word(port.name)).second) {
        continue;
      }
      inputs.text += word(port.name) + word(port.type ? name_of(*port.type) : "") + (port.shape ? " of" : "");
      for (const auto& [extent, name] : port.shape.value_or(std::vector<DeclaredPort::Dimension>()))
        inputs.text += extent ? fmt::format(" {}", *extent) : word(name);
    }
    for (const DeclaredPort& port : model_.graph.outputs) inputs.text += " output" + word(port.name);
    add(std::move(inputs));
    describe_nodes(model_.graph, names);
    return std::move(network_);
  }

 private:
  /// A name stands for a tensor, or for a text that says where its value comes from.
  using Meaning = std::variant<std::string, Network::Use>;

  struct Names {
    const Names* outer = nullptr;
    const Opsets* opsets = nullptr;
    std::unordered_map<std::string, Meaning> meanings;

    Meaning look_up(const std::string& name) const {
      if (const auto found = meanings.find(name); found != meanings.end()) return found->second;
      return outer != nullptr ? outer->look_up(name) : Meaning(" omitted");
    }
  };

  static Meaning meaning_of(const OnnxTensor& tensor, const std::string& name, bool is_attribute = false) {
    if (!tensor.problem.empty()) return " unusable";
    return Network::Use{
        .name = name, .tensor = tensor.number, .type = tensor.type, .is_attribute = is_attribute, .read = [tensor] {
          return read_tensor(tensor);
        }};
  }

  static void declare_initialisers(const OnnxGraph& graph, Names& names) {
    for (const OnnxTensor& tensor : graph.initializers)
      names.meanings.try_emplace(tensor.name, meaning_of(tensor, tensor.name));
  }

  /// Gives the text that stands for the node.
  std::string add(Network::Node node) {
    network_.nodes.push_back(std::move(node));
    return fmt::format(" node {}", network_.nodes.size());
  }

  void read(const Meaning& meaning, Network::Node& reader) {
    if (const auto* text = std::get_if<std::string>(&meaning)) {
      reader.text += *text;
      return;
    }
    const auto& use = network_.uses.emplace_back(std::get<Network::Use>(meaning));
    reader.uses.push_back(static_cast<int>(network_.uses.size()) - 1);
    reader.text +=
        use.is_number ? " number" : fmt::format(" {}[{}]", name_of(use.type.type), fmt::join(use.type.shape, ","));
  }

  std::string describe_nodes(const OnnxGraph& graph, Names& names) {
    for (const OnnxNode* node : depth_first(graph)) {
      if (!declare_alias(*node, names)) describe_node(*node, names);
    }
    Network::Node outputs;
    for (const DeclaredPort& port : graph.outputs) read(names.look_up(port.name), outputs);
    return add(std::move(outputs));
  }

  /// Of a subgraph or a function.
  std::string describe_body(const OnnxGraph& graph, Names names) {
    const std::string inputs = add({.text = std::to_string(graph.inputs.size())});
    for (size_t i = 0; i < graph.inputs.size(); ++i)
      names.meanings[graph.inputs[i].name] = fmt::format("{}.{}", inputs, i);
    declare_initialisers(graph, names);
    return describe_nodes(graph, names);
  }

  /// An Identity and a Constant only give something a name.
  bool declare_alias(const OnnxNode& node, Names& names) const {
    if (node.outputs.size() != 1 || model_.function_of(node) != nullptr) return false;
    const std::string& name = node.outputs[0];
    if (is_identity(node)) {
      names.meanings[name] = names.look_up(node.inputs[0]);
      return true;
    }
    if (node.full_type() != "Constant" || node.attributes.size() != 1 || !node.attributes[0].tensor) return false;
    names.meanings[name] = meaning_of(*node.attributes[0].tensor, name);
    return true;
  }

  void describe_node(const OnnxNode& node, Names& names) {
    const auto opset = names.opsets->find(node.domain);
    Network::Node described{{node.full_type(), node.name.empty() ? node.outputs.front() : node.name},
                            word(node.full_type())};
    described.text += fmt::format(" {}", opset != names.opsets->end() ? opset->second : 0);
    if (const OnnxFunction* function = model_.function_of(node)) described.text += describe_function(*function);
    for (const std::string& name : node.inputs) read(name.empty() ? " omitted" : names.look_up(name), described);
    describe_attributes(node.attributes, names, described);
    for (const std::string& name : node.outputs) described.text += name.empty() ? " -" : " +";
    const std::string text = add(std::move(described));
    for (size_t i = 0; i < node.outputs.size(); ++i) names.meanings[node.outputs[i]] = fmt::format("{}.{}", text, i);
  }

  void describe_attributes(std::vector<OnnxAttribute> attributes, const Names& names, Network::Node& node) {
    std::ranges::stable_sort(attributes, {}, &OnnxAttribute::name);
    for (const OnnxAttribute& attribute : attributes) {
      node.text += fmt::format("{}{} [{}] [{:a}]", word(attribute.name), word(attribute.reference),
                               fmt::join(attribute.integers, ","), fmt::join(attribute.reals, ","));
      for (const std::string& text : attribute.texts) node.text += word(text);
      if (attribute.tensor) read(meaning_of(*attribute.tensor, attribute.name, true), node);
      if (attribute.graph) node.text += describe_body(*attribute.graph, {&names, names.opsets});
      node.text += ";";
    }
  }

  std::string describe_function(const OnnxFunction& function) {
    if (const auto known = functions_.find(&function); known != functions_.end()) return known->second;
    Opsets opsets = function.opsets;
    opsets.insert(model_.opsets.begin(), model_.opsets.end());
    const Names names{.opsets = &opsets};
    Network::Node whole{.text = describe_body(function.body, names)};
    describe_attributes(function.defaults, names, whole);
    return functions_[&function] = add(std::move(whole));
  }

  const OnnxModel& model_;
  const ImportOptions& options_;
  Network network_;
  std::map<const OnnxFunction*, std::string> functions_;
};

}  // namespace
}  // namespace importer

std::vector<std::string> Network::fingerprints(const std::set<int>& free) const {
  std::vector<std::string> result;
  for (const Node& node : nodes) {
    std::string text = node.text;
    for (const int index : node.uses) {
      const Use& use = uses[index];
      text += free.contains(index) ? "free" : use.read ? importer::hash_of(use.read()) : use.hash;
    }
    result.push_back(fingerprint(text));
  }
  return result;
}

void Network::drop_contents() {
  std::map<int, std::string> hashes;
  for (Use& use : uses) {
    std::string& hash = hashes[use.tensor];
    if (hash.empty()) hash = importer::hash_of(use.read());
    use.hash = hash;
    use.read = nullptr;
  }
}

Network describe_network(const fs::path& path, ImportOptions options) {
  importer::OnnxModel model = importer::load_model(path);
  importer::cut_model(model.graph, options);
  if (options.separates_vectors) importer::separate_shared_vectors(model, options);
  return importer::Describer(model, options).run();
}

}  // namespace smelt
