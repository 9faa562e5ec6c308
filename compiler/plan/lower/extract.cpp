#include "compiler/plan/lower/extract.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/ir/lengths.h"

namespace smelt {
namespace {

Dims weight_order(const Graph& graph, const Node& reader, ValueId weight) {
  Dims order = identity_order(graph[weight].rank());
  const Dims& result_strides = graph[reader.output()].layout->strides;
  if (reader.is<Conv>() && order.size() > 1) {
    const bool channels_last = result_strides[1] == 1 || graph[reader.output()].shape[1] == 1;
    return channels_last ? channels_last_order(order.size()) : order;
  }
  if (reader.is<MatMul>() && weight == reader.inputs[1]) std::swap(order.back(), order.end()[-2]);
  if (reader.is<Map>() && order.size() == result_strides.size()) return order_of(result_strides);
  return order;
}

Operand describe_operand(const Graph& graph, const Uses& uses, ValueId id) {
  const Value& value = graph[id];
  if (value.constant) return {Operand::Kind::Weight};
  const ValueId storage = value.layout->storage;
  return {uses.is_input(storage) || uses.is_output(storage) ? Operand::Kind::Caller : Operand::Kind::Arena,
          std::gcd(value.layout->offset * size_of(value.type), kAccessAlignment)};
}

bool is_causal(const Graph& graph, const Node& node) {
  const Attention* attention = node.as<Attention>();
  if (attention == nullptr || !attention->has_key_ranges || node.inputs.size() != Attention::kFirstTerm + 1)
    return false;
  const Value& ranges = graph[node.inputs.back()];
  const int64_t keys = graph[node.inputs[1]].shape[2];
  if (!ranges.constant || ranges.shape[2] != keys || graph[node.inputs[0]].shape[2] != keys) return false;
  const auto hides_keys = [](const Limit& limit) { return limit.axis == 2; };
  if (std::ranges::any_of(graph[node.inputs[2]].limits, hides_keys)) return false;
  for (int64_t row = 0; 2 * row < ranges.size(); ++row) {
    if (ranges.constant->integer(2 * row) != 0 || ranges.constant->integer(2 * row + 1) != row % keys + 1) return false;
  }
  return true;
}

}  // namespace

Group extract_group(const Graph& graph, const Uses& uses, std::vector<int> nodes, bool allow_tf32) {
  Group group{.nodes = std::move(nodes), .task = {.allow_tf32 = allow_tf32}};
  Graph& part = group.task.graph;
  const ValueId lengths = lengths_of(graph);
  std::map<ValueId, ValueId> local;
  const auto add_value = [&](ValueId id, Dims strides) {
    const Value& value = graph[id];
    const ValueId added = local[id] = part.add_value(value.type, value.shape);
    for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = value.shape[axis] == 1 ? 0 : strides[axis];
    part[added].name = value.name;
    part[added].is_measure = value.is_measure;
    part[added].layout = Layout{std::move(strides), added};
    return added;
  };
  const auto add_operand = [&](std::vector<Port>& ports, ValueId id) {
    ports.push_back({id == lengths ? std::string(kLengthsInput) : "", local.at(id)});
    group.operands.push_back(id);
    group.task.operands.push_back(describe_operand(graph, uses, id));
  };

  for (const int index : group.nodes) {
    const Node& original = graph.nodes[index];
    group.task.is_causal = group.task.is_causal || is_causal(graph, original);
    Node node{.op = original.op, .origins = original.origins};
    for (const ValueId input : original.inputs) {
      if (!local.contains(input)) {
        const Value& value = graph[input];
        add_value(input, value.constant ? dense_strides(value.shape, weight_order(graph, original, input))
                                        : value.layout->strides);
        add_operand(part.inputs, input);
      }
      node.inputs.push_back(local.at(input));
    }
    if (original.is<Conv>()) {
      // These only say along which axes there is garbage, so they need no operand.
      for (Limit& limit : part[node.inputs[0]].limits = graph[original.inputs[0]].limits) limit.measure = -1;
    }
    for (const ValueId output : original.outputs)
      node.outputs.push_back(add_value(output, graph[output].layout->strides));
    part.nodes.push_back(std::move(node));
    merge_origins(group.origins, original.origins);
  }
  const Node& last = graph.nodes[group.nodes.back()];
  const Value& result = graph[last.output()];
  const auto read_too = [&](ValueId id) {
    if (local.contains(id)) return;
    add_value(id, graph[id].layout->strides);
    add_operand(part.inputs, id);
  };
  std::vector<Limit> limits = result.limits;
  for (Limit& limit : limits) {
    read_too(source_of(graph, limit));
    if (limit.measure >= 0) limit.measure = local.at(limit.measure);
  }
  if (!result.appends.empty()) read_too(lengths);
  for (const ValueId output : last.outputs) add_operand(part.outputs, output);
  part[local.at(last.output())].limits = std::move(limits);
  for (const auto& [target, place, condition] : result.appends) {
    const ValueId added = add_value(target, graph[target].layout->strides);
    add_operand(part.outputs, target);
    part[local.at(last.output())].appends.push_back({added, place, condition});
  }
  return group;
}

}  // namespace smelt
