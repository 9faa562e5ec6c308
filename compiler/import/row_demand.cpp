#include "compiler/import/row_demand.h"

#include <algorithm>
#include <ranges>

namespace smelt::importer {
namespace {

constexpr int64_t kAll = INT64_MAX;

/// Where sibling subgraphs use one name, their demands are merged, and it counts as no constant.
class DemandFinder {
 public:
  explicit DemandFinder(const OnnxGraph& graph) {
    find_numbers(graph);
    visit(graph, {});
  }

  std::unordered_map<std::string, int64_t> demand;

 private:
  static const OnnxAttribute* attribute(const OnnxNode& node, std::string_view name) {
    const auto found = std::ranges::find(node.attributes, name, &OnnxAttribute::name);
    return found != node.attributes.end() ? &*found : nullptr;
  }

  static std::optional<int64_t> number_in(const OnnxTensor* tensor) {
    const Tensor* data = tensor != nullptr && tensor->problem.empty() ? std::get_if<Tensor>(&tensor->data) : nullptr;
    return data != nullptr && data->size() == 1 && data->type() == DType::I64 ? std::optional(data->integer(0))
                                                                              : std::nullopt;
  }

  void define(const std::string& name, std::optional<int64_t> number) {
    if (!numbers_.emplace(name, number).second) numbers_[name].reset();
  }

  /// An initialiser that is also an input may be replaced, so that counts as two definitions.
  void find_numbers(const OnnxGraph& graph) {
    for (const DeclaredPort& input : graph.inputs) define(input.name, {});
    for (const OnnxTensor& tensor : graph.initializers) define(tensor.name, number_in(&tensor));
    for (const OnnxNode& node : graph.nodes) {
      const OnnxAttribute* value = node.full_type() == "Constant" ? attribute(node, "value") : nullptr;
      const bool only_moves =
          (node.full_type() == "Unsqueeze" || node.full_type() == "Identity") && !node.inputs.empty();
      for (const std::string& output : node.outputs)
        define(output,
               only_moves ? numbers_[node.inputs[0]] : number_in(value != nullptr ? value->tensor.get() : nullptr));
      for (const OnnxAttribute& each : node.attributes) {
        if (each.graph) find_numbers(*each.graph);
      }
    }
  }

  /// The one number in an input, or in the attribute that older opsets have in its place.
  std::optional<int64_t> setting(const OnnxNode& node, size_t input, std::string_view name,
                                 std::optional<int64_t> usual) {
    if (input < node.inputs.size() && !node.inputs[input].empty()) return numbers_[node.inputs[input]];
    const OnnxAttribute* given = attribute(node, name);
    if (given == nullptr) return usual;
    return given->integers.size() == 1 ? std::optional(given->integers[0]) : std::nullopt;
  }

  int64_t demand_on_first_input(const OnnxNode& node) {
    const std::string type = node.full_type();
    const int64_t own = node.outputs.size() == 1 ? demand[node.outputs[0]] : kAll;
    if (type == "Identity" || type == "Cast") return own;
    if (type == "Gather") return setting(node, node.inputs.size(), "axis", 0) > 0 ? own : kAll;
    if (type == "Squeeze") return setting(node, 1, "axes", {}) > 0 ? own : kAll;
    if (type != "Slice" || setting(node, 4, "steps", 1) != 1 || setting(node, 1, "starts", {}) < 0) return kAll;
    const std::optional<int64_t> axis = setting(node, 3, "axes", 0);
    const std::optional<int64_t> end = setting(node, 2, "ends", {});
    return axis > 0 ? own : axis == 0 && end >= 0 ? *end : kAll;
  }

  void need(const std::string& name, int64_t rows) { demand[name] = std::max(demand[name], rows); }

  /// `results` are the names that an If gives to the graph's outputs.
  void visit(const OnnxGraph& graph, const std::vector<std::string>& results) {
    for (size_t at = 0; at < graph.outputs.size(); ++at)
      need(graph.outputs[at].name, at < results.size() ? demand[results[at]] : kAll);
    for (const OnnxNode& node : graph.nodes | std::views::reverse) {
      for (size_t at = 0; at < node.inputs.size(); ++at)
        need(node.inputs[at], at == 0 ? demand_on_first_input(node) : kAll);
      for (const OnnxAttribute& each : node.attributes) {
        if (each.graph) visit(*each.graph, node.full_type() == "If" ? node.outputs : std::vector<std::string>());
      }
    }
  }

  std::unordered_map<std::string, std::optional<int64_t>> numbers_;
};

}  // namespace

std::unordered_map<std::string, int64_t> find_row_demand(const OnnxGraph& graph) { return DemandFinder(graph).demand; }

}  // namespace smelt::importer
