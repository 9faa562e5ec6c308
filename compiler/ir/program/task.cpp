#include "compiler/ir/program/task.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "compiler/ir/access.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/print.h"

namespace smelt {
namespace {

int64_t saturating_product(const Dims& factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product)) product = std::numeric_limits<int64_t>::max();
  }
  return product;
}

/// A lookup or a strided Conv leaves much of its input untouched. The count may exceed the input's size.
int64_t elements_read(const Task& task, const Node& node, ValueId input) {
  const Graph& graph = task.graph;
  const Value& result = graph[node.output()];
  if (node.is<Map>()) {
    const bool is_prologue = &node < &task.anchor();
    const int64_t needed = is_prologue ? elements_read(task, task.anchor(), node.output()) : result.size();
    return saturating_product({std::min(needed, result.size()), std::ssize(loads_of(node, input))});
  }
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr || conv->transposed || input != node.inputs[0]) return graph[input].size();
  Shape taps = result.shape;
  taps[1] = graph[input].shape[1];
  return saturating_product({saturating_product(taps), saturating_product(conv->window.size)});
}

int64_t flops_of(const Graph& graph, const Node& node) {
  const Value& result = graph[node.output()];
  const auto input = [&](size_t index) -> const Value& { return graph[node.inputs[index]]; };
  if (const Conv* conv = node.as<Conv>()) {
    const int64_t elements = conv->transposed ? input(0).size() : result.size();
    return saturating_product({2, elements, input(1).shape[1], element_count(conv->window.size)});
  }
  if (node.is<MatMul>()) return saturating_product({2, result.size(), input(0).shape.back()});
  if (node.is<Attention>()) {
    const Shape& query = input(0).shape;
    return saturating_product({2, query[0], query[1], query[2], input(1).shape[2], query[3] + result.shape[3]});
  }
  if (node.is<Recurrent>()) return saturating_product({2, input(Recurrent::kProjected).size(), result.shape.back()});
  return 0;
}

std::string operation_text(const Node& node) {
  std::string text(name_of(node.op));
  if (const Conv* conv = node.as<Conv>()) text += " " + format_shape(conv->window.size);
  if (const Pool* pool = node.as<Pool>()) text += " " + format_shape(pool->window.size);
  return text;
}

}  // namespace

ValueId Task::operand_id(size_t operand) const {
  return operand < input_count() ? graph.inputs[operand].value : graph.outputs.at(operand - input_count()).value;
}

int64_t Task::operand_span(size_t operand) const {
  const Value& value = operand_value(operand);
  return span_of(value.shape, value.layout->strides) * size_of(value.type);
}

int Task::operand_of(ValueId value) const {
  for (int operand = 0; operand < std::ssize(operands); ++operand) {
    if (operand_id(operand) == value) return operand;
  }
  return -1;
}

int Task::lengths_operand() const { return operand_of(lengths_of(graph)); }

int64_t Task::most_written(size_t operand) const {
  const Value& first = operand_value(input_count());
  return std::min(operand_value(operand).size(), first.appends.empty() ? INT64_MAX : first.size());
}

bool Task::is_chain() const {
  const Node& last = graph.nodes.back();
  return std::ranges::count_if(graph.nodes, [](const Node& node) { return !node.is<Map>(); }) > 1 ||
         (&last != &anchor() && &last != epilogue());
}

const Node& Task::anchor() const {
  const auto found = std::ranges::find_if(graph.nodes, [](const Node& node) { return !node.is<Map>(); });
  return found != graph.nodes.end() ? *found : graph.nodes.back();
}

const Node* Task::prologue(ValueId anchor_input) const {
  const auto found = std::ranges::find(graph.nodes, anchor_input, &Node::output);
  return found != graph.nodes.end() ? &*found : nullptr;
}

const Node* Task::epilogue(const Node& node) const {
  const auto found = std::ranges::find_if(graph.nodes, [&](const Node& map) {
    return map.is<Map>() && std::ranges::count(map.inputs, node.output()) > 0 &&
           reads_elementwise(graph, map, node.output());
  });
  return found != graph.nodes.end() ? &*found : nullptr;
}

std::vector<int> Task::overwritable_inputs() const {
  const Node& last = graph.nodes.back();
  const Value& output = operand_value(input_count());
  std::vector<int> inputs;
  if (!last.is<Map>() || operands[input_count()].kind != Operand::Kind::Arena) return inputs;
  const Uses uses(graph);
  for (int input = 0; input < input_count(); ++input) {
    const Value& value = operand_value(input);
    if (operands[input].kind == Operand::Kind::Arena && value.type == output.type &&
        value.byte_size() == operand_span(input) && uses.consumers(operand_id(input)).size() == 1 &&
        reads_elementwise(graph, last, operand_id(input)) && value.layout->strides == output.layout->strides) {
      inputs.push_back(input);
    }
  }
  return inputs;
}

int64_t Task::flops() const {
  int64_t total = 0;
  for (const Node& node : graph.nodes)
    total += std::min(flops_of(graph, node), std::numeric_limits<int64_t>::max() - total);
  return is_causal ? total / 2 : total;
}

int64_t Task::bytes() const {
  const Uses uses(graph);
  int64_t total = 0;
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    const Value& value = operand_value(operand);
    int64_t elements = operand < input_count() ? 0 : most_written(operand);
    for (const int reader : uses.consumers(operand_id(operand))) {
      elements += std::min(value.size() - elements, elements_read(*this, graph.nodes[reader], operand_id(operand)));
    }
    total += std::min(elements * size_of(value.type), operand_span(operand));
  }
  return total;
}

std::string Task::signature() const {
  static constexpr const char* kKinds[] = {"arena", "weight", "caller"};
  std::string text = print(graph) + "operands";
  for (const Operand& operand : operands) {
    text += fmt::format(" {}/{}", kKinds[static_cast<size_t>(operand.kind)], operand.alignment);
  }
  if (is_causal) text += " causal";
  return allow_tf32 ? text + " tf32" : text;
}

std::string Task::summary() const {
  const Node& node = anchor();
  std::string text = operation_text(node);
  for (const Node& later : graph.nodes) {
    if (&later > &node && !later.is<Map>()) text += " + " + operation_text(later);
  }
  if (!node.is<Map>()) text += fmt::format(" {} ->", format_shape(graph[node.inputs[0]].shape));
  const Value& result = operand_value(input_count());
  return fmt::format("{} {} {}", text, format_shape(result.shape), name_of(result.type));
}

}  // namespace smelt
