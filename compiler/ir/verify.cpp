#include "compiler/ir/verify.h"

#include "compiler/ir/access.h"
#include "compiler/ir/origins.h"
#include "compiler/ir/print.h"
#include "compiler/support/error.h"

namespace smelt {
namespace {

void verify_map(const Graph& graph, const Node& node) {
  const Expr& expr = node.as<Map>()->expr;
  SMELT_CHECK(node.outputs.size() == 1 && !expr.code.empty());
  const Value& result = graph[node.output()];
  SMELT_CHECK(expr.result().type == compute_type(result.type));
  for (int id = 0; id < std::ssize(expr.code); ++id) {
    const Instr& instr = expr[id];
    for (const int arg : instr.args) SMELT_CHECK(arg >= 0 && arg < id);
    if (instr.op == Op::Coord) {
      SMELT_CHECK(instr.integer < result.rank() && instr.range.max == result.shape[instr.integer] - 1);
    }
    if (instr.op != Op::Load) continue;
    const Value& source = graph[node.inputs.at(instr.integer)];
    SMELT_CHECK(instr.type == compute_type(source.type) && instr.args.size() == source.shape.size());
    for (size_t axis = 0; axis < source.shape.size(); ++axis) {
      SMELT_CHECK(expr[instr.args[axis]].range.within(0, source.shape[axis] - 1));
    }
  }
}

void verify_results(const Graph& graph, const Node& node) {
  const std::vector<TensorType> expected = infer_results(node.op, graph.types_of(node.inputs));
  SMELT_CHECK(expected.size() == node.outputs.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const Value& result = graph[node.outputs[i]];
    SMELT_CHECK(result.shape == expected[i].shape && compute_type(result.type) == compute_type(expected[i].type));
  }
}

void verify_value(const Graph& graph, const Value& value) {
  SMELT_CHECK(!value.constant || (value.constant->type() == value.type && value.constant->shape() == value.shape));
  if (!value.layout || value.size() == 0) return;
  const Value& storage = graph[value.layout->storage];
  SMELT_CHECK(storage.layout && &graph[storage.layout->storage] == &storage && storage.type == value.type);
  SMELT_CHECK(value.layout->strides.size() == value.shape.size() && value.layout->offset >= 0);
  for (const int64_t stride : value.layout->strides) SMELT_CHECK(stride >= 0);
  SMELT_CHECK(value.layout->offset + span_of(value.shape, value.layout->strides) <=
              span_of(storage.shape, storage.layout->strides));
}

}  // namespace

void verify(const Graph& graph, std::string_view stage) {
  const Node* current = nullptr;
  try {
    std::vector<bool> defined(graph.values.size());
    for (size_t id = 0; id < graph.values.size(); ++id) {
      verify_value(graph, graph.values[id]);
      defined[id] = graph.values[id].constant.has_value();
    }
    const auto define = [&](ValueId id) {
      SMELT_CHECK(!defined.at(id));
      defined[id] = true;
    };
    for (const Port& port : graph.inputs) define(port.value);
    for (const Node& node : graph.nodes) {
      current = &node;
      for (const ValueId input : node.inputs) SMELT_CHECK(defined.at(input));
      for (const ValueId output : node.outputs) define(output);
      node.is<Map>() ? verify_map(graph, node) : verify_results(graph, node);
    }
    current = nullptr;
    for (const Port& port : graph.outputs) SMELT_CHECK(defined.at(port.value));
  } catch (const Error& error) {
    throw InternalError("the graph is broken after {}: {}\n{}", stage, error.what(),
                        current != nullptr ? print(graph, *current) + "\nfrom " + describe(current->origins) : "");
  }
}

}  // namespace smelt
