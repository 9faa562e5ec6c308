#include "compiler/tools/verify/sample.h"

#include <algorithm>
#include <random>
#include <ranges>

#include "compiler/ir/lengths.h"
#include "compiler/support/error.h"
#include "compiler/tools/verify/true_shapes.h"

namespace smelt {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

/// What an integer ends up as.
struct Role {
  int64_t index_extent = kUnlimited;
  bool is_mask = false;

  void merge(const Role& other) {
    index_extent = std::min(index_extent, other.index_extent);
    is_mask = is_mask || other.is_mask;
  }
};

void trace_map(const Node& node, std::vector<Role>& values) {
  const Expr& expr = node.as<Map>()->expr;
  std::vector<Role> roles(expr.code.size());
  roles.back() = values[node.output()];
  for (int id = static_cast<int>(roles.size()) - 1; id >= 0; --id) {
    const Instr& instr = expr[id];
    if (instr.op == Op::Load) {
      values[node.inputs[instr.integer]].merge(roles[id]);
      continue;
    }
    Role role = is_integer(instr.type) ? roles[id] : Role{.is_mask = true};
    if (instr.op == Op::CheckIndex) role.index_extent = instr.integer;
    for (const int arg : instr.args) roles[arg].merge(role);
  }
}

std::vector<Role> trace_roles(const Graph& graph) {
  std::vector<Role> roles(graph.values.size());
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (node.is<Map>()) {
      trace_map(node, roles);
    } else if (node.is<Recurrent>()) {
      roles[node.inputs[Recurrent::kLengths]].merge({graph[node.output()].shape[0] + 1});
    } else {
      for (const ValueId input : node.inputs) roles[input].merge(roles[node.output()]);
    }
  }
  return roles;
}

/// Integers that are no mask stay below `limit`.
Tensor random_tensor(const Value& value, const Role& role, int64_t limit, std::mt19937_64& random) {
  constexpr int64_t kPlainIntegers = 100;
  Tensor tensor(value.type, value.shape);
  const bool is_index = role.index_extent != kUnlimited;
  if (is_float(value.type)) {
    std::normal_distribution<double> normal;
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, normal(random));
  } else if (value.type == DType::Bool || (role.is_mask && !is_index && size_of(value.type) > 1)) {
    // Attention over a row that is wholly masked has no meaningful result, whichever value masks.
    const int64_t row = value.shape.empty() ? 1 : value.shape.back();
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const bool at_an_end = row > 1 && (i % row == 0 || i % row == row - 1);
      tensor.set_integer(i, at_an_end ? i % row == 0 : random() % 2);
    }
  } else {
    const int64_t wanted = is_index ? role.index_extent : size_of(value.type) == 1 ? 256 : kPlainIntegers;
    const int64_t count = std::clamp<int64_t>(wanted, 1, limit);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const auto number = static_cast<int64_t>(random() % count);
      tensor.set_integer(i, is_index ? saturate_to_integer(number, value.type) : number);
    }
  }
  return tensor;
}

}  // namespace

Sample seeded_sample(const Graph& graph, uint64_t seed) {
  const std::vector<Role> roles = trace_roles(graph);
  std::string failure;
  // Arithmetic between an input and the index can take it out of range, so smaller integers are tried next.
  for (const int64_t limit : {kUnlimited, int64_t{2}, int64_t{1}}) {
    std::mt19937_64 random(seed);
    Sample sample;
    for (const Port& port : graph.inputs) {
      if (port.value == lengths_of(graph)) continue;
      sample.inputs.push_back(random_tensor(graph[port.value], roles[port.value], limit, random));
    }
    try {
      sample.outputs = evaluate_in_true_shapes(graph, sample.inputs);
      return sample;
    } catch (const InputError& error) {
      failure = error.what();
    }
  }
  throw InputError("random inputs do not suit this model: {}\ngive it real ones with --data", failure);
}

}  // namespace smelt
