#include <algorithm>

#include "compiler/import/activations.h"
#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

using Cell = Recurrent::Cell;

enum Input { kX, kW, kR, kB, kLengths, kHidden, kCell, kPeepholes };

/// Hands out the entries of activation_alpha or activation_beta in turn. An activation takes none for a parameter
/// that it lacks.
struct Parameters {
  std::vector<double> list;
  size_t used = 0;

  double take(std::optional<double> fallback) {
    return fallback && used < list.size() ? list[used++] : fallback.value_or(0);
  }
};

std::vector<Recurrent::Direction> read_directions(NodeContext& node, Cell cell) {
  const std::string_view direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  std::vector<Recurrent::Direction> directions{{.reverse = direction == "reverse"}};
  if (direction == "bidirectional") directions.push_back({.reverse = true});
  const size_t each = static_cast<size_t>(cell) + 1;
  std::vector<std::string> names = node.texts("activations");
  // RNN's own default lists two, whatever the direction.
  if (cell == Cell::Rnn && names.size() == 2) names.resize(directions.size());
  require(names.empty() || names.size() == each * directions.size(), "it needs {} activations, not {}",
          each * directions.size(), names.size());
  Parameters alphas{node.reals("activation_alpha")};
  Parameters betas{node.reals("activation_beta")};
  const double clip = node.real("clip", 1);
  require(clip > 0, "clip must be positive");

  for (size_t i = 0; i < each * directions.size(); ++i) {
    const size_t role = i % each;
    const std::string_view usual = role == 0 && cell != Cell::Rnn ? "Sigmoid" : "Tanh";
    const Activation& activation = find_activation(names.empty() ? usual : names[i]);
    ExprBuilder builder({});
    Scalar x = builder.load(0, compute_type(node.type(kX)), {}, {});
    // The gates are clipped; the cell state, which an LSTM's third function takes, is not.
    if (node.has("clip") && role < 2) x = clamp(x, -clip, clip);
    const Scalar result = activation.function(x, alphas.take(activation.alpha), betas.take(activation.beta));
    directions[i / each].activations.push_back(builder.finish(result));
  }
  return directions;
}

ValueId read_lengths(NodeContext& node, int64_t steps, int64_t batch) {
  Graph& graph = node.graph;
  if (!node.has_input(kLengths)) return filled(graph, DType::I32, {batch}, static_cast<double>(steps));
  const ValueId given = node.input(kLengths);
  for (const int64_t length : graph[given].constant ? graph[given].constant->integers() : Dims()) {
    require(length >= 0 && length <= steps, "the sequence length {} does not fit {} steps", length, steps);
  }
  return elementwise(graph, {given}, [&](const auto& x) { return x[0].builder->check_index(x[0], steps + 1); });
}

template <Cell Kind>
ValueId import_recurrent(NodeContext& node) {
  Graph& graph = node.graph;
  node.ignore({"output_sequence"});  // Before opset 7, it announced whether Y is used.
  const Recurrent op{Kind, read_directions(node, Kind), node.integer("linear_before_reset", 0) != 0,
                     node.flag("input_forget")};
  require(node.rank(kX) == 3 && node.rank(kR) == 3, "X and R must have three axes");
  const bool batch_first = node.flag("layout");
  const auto swap_layout = [&](ValueId value) { return batch_first ? transpose(graph, value, {1, 0, 2}) : value; };
  const ValueId x = swap_layout(node.input(kX));
  const DType type = node.type(kX);
  const int64_t steps = graph[x].shape[0];
  require(steps > 0, "the sequence has no steps");
  const int64_t batch = graph[x].shape[1];
  const int64_t features = graph[x].shape[2];
  const int64_t directions = std::ssize(op.directions);
  const int64_t hidden = node.shape(kR)[2];
  const int64_t gates = hidden * op.gate_count();
  require(node.integer("hidden_size", hidden) == hidden, "hidden_size contradicts R, which is {}",
          format_shape(node.shape(kR)));
  node.require_shape(kW, {directions, gates, features}, "W");

  std::vector<ValueId> projection{
      reshape(graph, x, {steps * batch, features}),
      transpose(graph, reshape(graph, node.input(kW), {directions * gates, features}), {1, 0})};
  if (node.has_input(kB)) {
    node.require_shape(kB, {directions, 2 * gates}, "B");
    projection.push_back(reshape(graph, slice_axis(graph, node.input(kB), 1, 0, gates), {directions * gates}));
  }
  const auto state = [&](Input input) {
    return node.has_input(input) ? swap_layout(node.input(input)) : filled(graph, type, {directions, batch, hidden}, 0);
  };
  std::vector<ValueId> operands{reshape(graph, graph.add(MatMul{}, projection), {steps, batch, directions * gates}),
                                node.input(kR),
                                node.has_input(kB) ? slice_axis(graph, node.input(kB), 1, gates, gates)
                                                   : filled(graph, type, {directions, gates}, 0),
                                read_lengths(node, steps, batch), state(kHidden)};
  if (Kind == Cell::Lstm) operands.push_back(state(kCell));
  if (node.has_input(kPeepholes)) operands.push_back(node.input(kPeepholes));

  const std::vector<ValueId> results = graph.add_node(op, operands);
  for (int index = 1; index < std::ssize(results); ++index) node.set_output(index, swap_layout(results[index]));
  return batch_first ? transpose(graph, results[0], {2, 0, 1, 3}) : results[0];
}

constexpr Operator kOperators[] = {
    {"GRU", import_recurrent<Cell::Gru>},
    {"LSTM", import_recurrent<Cell::Lstm>, "`clip` bounds the gates and not the cell state, as in ONNX Runtime."},
    {"RNN", import_recurrent<Cell::Rnn>},
};

}  // namespace

Family recurrent_operators() { return {"Recurrent layers", kOperators}; }

}  // namespace smelt::importer
