// The part of Walker that turns nodes into calls of plugins.

#include <algorithm>

#include "compiler/import/model_file.h"
#include "compiler/import/plugin/trial.h"
#include "compiler/import/walker.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

std::vector<Operand> as_operands(const std::vector<ValueId>& values) {
  std::vector<Operand> operands;
  for (const ValueId value : values) operands.push_back({value});
  return operands;
}

bool has_operator(const OnnxGraph& graph, const std::string& type) {
  return std::ranges::any_of(graph.nodes, [&](const OnnxNode& node) {
    return node.full_type() == type || std::ranges::any_of(node.attributes, [&](const OnnxAttribute& each) {
             return each.graph && has_operator(*each.graph, type);
           });
  });
}

}  // namespace

void Walker::load_plugins() {
  for (const fs::path& file : options_.plugins) {
    const Plugin plugin(file);
    const auto is_in = [&](const auto& function) { return has_operator(function.second.body, plugin.operator_name()); };
    require(has_operator(model_.graph, plugin.operator_name()) || std::ranges::any_of(model_.functions, is_in),
            "--plugin {}: no node of the model has its operator, {}", quote(file.string()),
            quote(plugin.operator_name()));
    const auto [earlier, is_new] = plugins_.emplace(plugin.operator_name(), plugin);
    require(is_new, "the plugins {} and {} are both for {}", quote(earlier->second.file().string()),
            quote(file.string()), quote(plugin.operator_name()));
  }
}

std::vector<Operand> Walker::call_plugin(const Plugin& plugin, const OnnxNode& node, const std::string& name,
                                         const std::vector<Operand>& inputs) {
  if (std::ranges::any_of(inputs, &Operand::tainted)) throw BehindRefusal();
  std::vector<ValueId> operands;
  for (const Operand& input : inputs) {
    require(input.value != kNoValue && !input.has_four_bits,
            "a plugin takes no omitted input, sequence or 4-bit integers");
    require(!lengths_.is_bounded(input.value), "a plugin does not take a bounded axis");
    operands.push_back(input.value);
  }
  const std::shared_ptr<const CustomKernel> kernel = plugin.plan(node, graph_.types_of(operands));
  for (const TensorType& result : kernel->results) check_size(result);
  Body body;
  if (const OnnxFunction* function = model_.function_of(node)) {
    body = [&, function](const std::vector<ValueId>& values) {
      std::vector<ValueId> results;
      for (const Operand& result : call(*function, node, {.prefix = name + "/"}, as_operands(values))) {
        if (result.tainted) throw BehindRefusal();
        results.push_back(result.value);
      }
      return results;
    };
  }
  std::string shapes;
  for (const TensorType& operand : kernel->operands) shapes += format_shape(operand.shape) + " ";
  if (!tried_kernels_.contains(kernel->scope + shapes)) try_out(graph_, constants_, *kernel, operands, body);
  tried_kernels_.insert(kernel->scope + shapes);
  return as_operands(graph_.add_node(Custom{kernel}, operands));
}

}  // namespace smelt::importer
