#include "compiler/ir/graph.h"

#include <algorithm>

#include "compiler/support/error.h"

namespace smelt {

ValueId Graph::add_value(DType type, Shape shape) {
  element_count(shape);  // Refuses a negative or overflowing shape.
  values.push_back({.type = type, .shape = std::move(shape)});
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::add_input(std::string name, DType type, Shape shape) {
  const ValueId id = add_value(type, std::move(shape));
  values[id].name = name;
  inputs.push_back({std::move(name), id});
  return id;
}

ValueId Graph::add_constant(Tensor tensor) {
  const ValueId id = add_value(tensor.type(), tensor.shape());
  values[id].constant = std::move(tensor);
  return id;
}

std::vector<ValueId> Graph::add_node(Operation op, std::vector<ValueId> operands, std::optional<DType> result_type) {
  std::vector<TensorType> types = infer_results(op, types_of(operands));
  if (result_type) types[0].type = *result_type;
  std::vector<ValueId> results;
  for (TensorType& type : types) results.push_back(add_value(type.type, std::move(type.shape)));
  nodes.push_back({std::move(op), std::move(operands), results, current_origins});
  return results;
}

ValueId Graph::add(Operation op, std::vector<ValueId> operands, std::optional<DType> result_type) {
  return add_node(std::move(op), std::move(operands), result_type).front();
}

std::vector<TensorType> Graph::types_of(const std::vector<ValueId>& ids) const {
  std::vector<TensorType> types;
  for (const ValueId id : ids) types.push_back({values[id].type, values[id].shape});
  return types;
}

Uses::Uses(const Graph& graph) : entries_(graph.values.size()) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId output : graph.nodes[index].outputs) entries_[output].producer = index;
    for (const ValueId input : graph.nodes[index].inputs) {
      std::vector<int>& consumers = entries_[input].consumers;
      if (consumers.empty() || consumers.back() != index) consumers.push_back(index);
    }
  }
  for (const Port& port : graph.inputs) entries_[port.value].is_input = true;
  for (const Port& port : graph.outputs) entries_[port.value].is_output = true;
}

int Uses::sole_consumer(ValueId value) const {
  return consumers(value).size() == 1 && !is_output(value) ? consumers(value).front() : kNone;
}

Graph prune(Graph graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Port& port : graph.outputs) needed[port.value] = true;
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return needed[id]; })) continue;
    for (const ValueId input : node->inputs) needed[input] = true;
    kept.push_back(std::move(*node));
  }

  Graph result{.lengths = graph.lengths};
  std::vector<ValueId> renumbered(graph.values.size(), -1);
  const auto keep = [&](ValueId& id) {
    if (renumbered[id] < 0) {
      renumbered[id] = static_cast<ValueId>(result.values.size());
      result.values.push_back(std::move(graph[id]));
    }
    id = renumbered[id];
  };
  result.inputs = std::move(graph.inputs);
  result.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  result.outputs = std::move(graph.outputs);
  for (Port& port : result.inputs) keep(port.value);
  for (Node& node : result.nodes) {
    std::ranges::for_each(node.inputs, keep);
    std::ranges::for_each(node.outputs, keep);
  }
  for (Port& port : result.outputs) keep(port.value);
  for (Value& value : result.values) {
    if (!value.layout) continue;
    value.layout->storage = renumbered[value.layout->storage];
    SMELT_CHECK(value.layout->storage >= 0);
  }
  return result;
}

void set_constant(Graph& graph, ValueId value, Tensor contents, const std::vector<ValueId>& sources) {
  std::optional<Trained> trained;
  int64_t largest = -1;
  for (const ValueId id : sources) {
    const Value& source = graph[id];
    if (!source.trained) continue;
    const bool is_certain = source.trained->is_certain || (trained && trained->is_certain);
    if (source.size() > largest) trained = source.trained;
    trained->is_certain = is_certain;
    largest = std::max(largest, source.size());
  }
  graph[value].constant = std::move(contents);
  graph[value].trained = std::move(trained);
}

void merge_origins(std::vector<Origin>& origins, const std::vector<Origin>& more) {
  // A long chain of fused nodes would otherwise make merging quadratic, and nobody reads more names than this.
  constexpr size_t kMostOrigins = 64;
  for (const Origin& origin : more) {
    if (origins.size() < kMostOrigins && std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
  }
}

}  // namespace smelt
