#include "compiler/ir/print.h"

#include <fmt/format.h>

#include "compiler/ir/custom.h"
#include "compiler/ir/lengths.h"
#include "compiler/support/hash.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

constexpr int64_t kMostPrintedElements = 8;

std::string print_affine(const Instr& instr, const std::vector<std::string>& args) {
  std::string text;
  for (size_t i = 0; i < args.size(); ++i) {
    const int64_t factor = instr.factors[i];
    if (i > 0 || factor < 0) text += factor < 0 ? "-" : "+";
    text += std::abs(factor) == 1 ? args[i] : fmt::format("{}*{}", std::abs(factor), args[i]);
  }
  return instr.integer == 0 ? text : fmt::format("{}{:+}", text, instr.integer);
}

std::string print_instr(const Instr& instr, const std::vector<std::string>& args, const std::vector<ValueId>& inputs) {
  switch (instr.op) {
    case Op::Constant:
      if (instr.type == DType::F32) return fmt::format("{}", static_cast<float>(instr.real));
      return is_float(instr.type) ? fmt::format("{}", instr.real) : fmt::format("{}", instr.integer);
    case Op::Coord: return fmt::format("i{}", instr.integer);
    case Op::Load:
      if (inputs.empty()) return instr.integer == 0 ? "x" : fmt::format("x{}", instr.integer);
      return fmt::format("%{}[{}]", inputs[instr.integer], join(args, ","));
    case Op::Affine: return print_affine(instr, args);
    case Op::Quotient:
    case Op::Remainder:
    case Op::CheckIndex: return fmt::format("{}({}, {})", name_of(instr.op), args[0], instr.integer);
    case Op::Cast: return fmt::format("{}({})", name_of(instr.type), args[0]);
    default: return fmt::format("{}({})", name_of(instr.op), join(args, ", "));
  }
}

/// Nested calls, with a name for each result that is used more than once.
std::string print_expr(const Expr& expr, const std::vector<ValueId>& inputs) {
  std::vector<int> use_count(expr.code.size());
  for (const Instr& instr : expr.code) {
    for (const int arg : instr.args) ++use_count[arg];
  }
  std::string definitions;
  std::vector<std::string> texts;
  int named = 0;
  for (const Instr& instr : expr.code) {
    std::vector<std::string> args;
    for (const int arg : instr.args) args.push_back(texts[arg]);
    std::string text = print_instr(instr, args, inputs);
    if (use_count[texts.size()] > 1 && !instr.args.empty()) {
      definitions += fmt::format("t{} = {}; ", named, text);
      text = fmt::format("t{}", named++);
    }
    texts.push_back(std::move(text));
  }
  return fmt::format("{{ {}{} }}", definitions, texts.back());
}

std::string flag(bool set, const char* name) { return set ? fmt::format(" {}", name) : ""; }

std::string attributes(const Window& window) {
  return fmt::format(" window={} strides={} dilations={} pads={}{}", format_dims(window.size),
                     format_dims(window.strides), format_dims(window.dilations), format_dims(window.pads_begin),
                     format_dims(window.pads_end));
}

std::string attributes(const Recurrent& op) {
  static constexpr const char* kCells[] = {" rnn", " gru", " lstm"};
  std::string text = kCells[static_cast<size_t>(op.cell)] + flag(op.linear_before_reset, "linear_before_reset") +
                     flag(op.couple_input_forget, "couple_input_forget");
  for (const Recurrent::Direction& direction : op.directions) {
    text += direction.reverse ? " reverse" : " forward";
    for (const Expr& activation : direction.activations) text += " " + print_expr(activation, {});
  }
  return text;
}

std::string attributes(const Operation& operation) {
  return std::visit(
      Overloaded{
          [](const Conv& op) {
            return fmt::format("{} groups={}{}", attributes(op.window), op.groups, flag(op.transposed, "transposed"));
          },
          [](const Attention& op) {
            return fmt::format(" scale={}{}{}{}", static_cast<float>(op.scale),
                               op.logit ? " logit=" + print_expr(*op.logit, {}) : "",
                               flag(op.zeroes_nan_rows, "zeroes_nan_rows"), flag(op.has_key_ranges, "key_ranges"));
          },
          [](const Pool& op) { return fmt::format(" {}{}", name_of(op.combiner), attributes(op.window)); },
          [](const Reduce& op) { return fmt::format(" {} axes={}", name_of(op.combiner), format_dims(op.axes)); },
          [](const Softmax& op) { return fmt::format(" axes={}{}", format_dims(op.axes), flag(op.log, "log")); },
          [](const Norm& op) {
            return fmt::format(" axes={} epsilon={}{}", format_dims(op.axes), static_cast<float>(op.epsilon),
                               flag(!op.centred, "rms"));
          },
          [](const Recurrent& op) { return attributes(op); },
          [](const Concat& op) { return fmt::format(" axis={}", op.axis); },
          [](const Scan& op) {
            return fmt::format(" {} axis={}{}{}", name_of(op.combiner), op.axis, flag(op.exclusive, "exclusive"),
                               flag(op.reverse, "reverse"));
          },
          [](const TopK& op) { return fmt::format(" axis={} {}", op.axis, op.largest ? "largest" : "smallest"); },
          [](const Scatter& op) { return fmt::format(" {}", op.replaces ? "replace" : name_of(op.combiner)); },
          [](const RegionPool& op) {
            return fmt::format(" {} samples={}", op.takes_maximum ? "max" : "mean", op.samples);
          },
          [](const Custom& op) {
            const CustomKernel& kernel = *op.kernel;
            return fmt::format(" {} {} launch={}", quote(kernel.name), fingerprint(kernel.source).substr(0, 16),
                               format_dims({kernel.blocks, kernel.threads, kernel.workspace_bytes}));
          },
          [](const auto& /*without_attributes*/) { return std::string(); }},
      operation);
}

std::string declare(const Graph& graph, ValueId id) {
  std::string text = fmt::format("%{}: {}", id, print_type(graph[id]));
  const std::optional<Layout>& layout = graph[id].layout;
  if (layout && layout->storage != id) text += fmt::format(" in %{}+{}", layout->storage, layout->offset);
  for (const auto& [axis, period, length, measure] : graph[id].limits) {
    const std::string within = period < graph[id].shape[axis] ? fmt::format("%{}", period) : "";
    text += fmt::format(" limit(axis{}{} < {}{})", axis, within, print_expr(length, {}),
                        measure >= 0 ? fmt::format(" of %{}", measure) : "");
  }
  for (const auto& [target, place, condition] : graph[id].appends) {
    const std::vector<ValueId> lengths{lengths_of(graph)};
    text += fmt::format(" append(%{}: {} at {} where {})", target, print_type(graph[target]),
                        print_expr(place, lengths), print_expr(condition, lengths));
  }
  return text;
}

std::string print_constant(const Graph& graph, ValueId id) {
  const Tensor& tensor = *graph[id].constant;
  std::string text = "const " + declare(graph, id);
  if (tensor.size() > kMostPrintedElements) return text;
  std::vector<std::string> elements;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    elements.push_back(is_float(tensor.type()) ? fmt::format("{:g}", tensor.real(i))
                                               : std::to_string(tensor.integer(i)));
  }
  return fmt::format("{} = [{}]", text, join(elements, ","));
}

}  // namespace

std::string print_type(const Value& value) {
  std::string text = fmt::format("{}{}", name_of(value.type), format_dims(value.shape));
  if (value.layout && !same_addressing(value.shape, value.layout->strides, row_major_strides(value.shape))) {
    text += " strides=" + format_dims(value.layout->strides);
  }
  return text;
}

std::string print(const Graph& graph, const Node& node) {
  std::vector<std::string> results;
  for (const ValueId id : node.outputs) results.push_back(declare(graph, id));
  if (const Map* map = node.as<Map>()) {
    return fmt::format("{} = {} {}{}", results[0],
                       map->is_view     ? "view"
                       : map->is_placed ? "placed"
                                        : "map",
                       print_expr(map->expr, node.inputs),
                       map->guard ? " where " + print_expr(*map->guard, node.inputs) : "");
  }
  std::vector<std::string> operands;
  for (const ValueId id : node.inputs) operands.push_back(fmt::format("%{}", id));
  return fmt::format("{} = {}({}){}", join(results, ", "), name_of(node.op), join(operands, ", "), attributes(node.op));
}

std::string print(const Graph& graph) {
  const auto named = [](const Port& port) { return port.name.empty() ? "" : " " + quote(port.name); };
  std::string text;
  std::vector<bool> printed(graph.values.size());
  const auto introduce = [&](ValueId id) {
    if (graph[id].constant && !printed[id]) text += print_constant(graph, id) + "\n";
    printed[id] = true;
  };
  for (const Port& port : graph.inputs) text += fmt::format("input {}{}\n", declare(graph, port.value), named(port));
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) introduce(id);
    text += print(graph, node) + "\n";
  }
  for (const Port& port : graph.outputs) {
    introduce(port.value);
    text += fmt::format("output %{}{}\n", port.value, named(port));
  }
  return text;
}

}  // namespace smelt
