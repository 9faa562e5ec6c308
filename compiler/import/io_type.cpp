#include "compiler/import/io_type.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/lengths.h"
#include "compiler/ir/map_builder.h"
#include "compiler/support/error.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"

namespace smelt {

namespace {

bool is_next_state(const Graph& graph, const Port& output) {
  return graph.lengths && &output >= graph.outputs.data() + graph.lengths->caller_outputs();
}

}  // namespace

DType parse_io_type(const std::string& text) {
  const std::string word = lower_case(trimmed(text));
  if (word == "fp16" || word == "f16" || word == "float16") return DType::F16;
  if (word == "bf16" || word == "bfloat16") return DType::BF16;
  throw InputError("--io-type takes fp16 or bf16, not {}\nwithout it, inputs and outputs have the model's own types",
                   quote(text));
}

bool takes_io_type(const ImportOptions& options, const std::string& input, DType type) {
  return options.io_type && is_float(type) && !options.formats.contains(input) && !options.formats.contains("") &&
         !options.constants.contains(input);
}

void convert_ports(Graph& graph, const ImportOptions& options) {
  if (!options.io_type) return;
  const DType type = *options.io_type;
  std::vector<Node> model = std::exchange(graph.nodes, {});
  for (Port& port : graph.inputs) {
    const Value declared = graph[port.value];
    if (!takes_io_type(options, port.name, declared.type) || declared.type == type || is_state(graph, port.value))
      continue;
    const ValueId inner = std::exchange(port.value, graph.add_value(type, declared.shape));
    if (declared.size() == 0) {
      graph[inner].constant = Tensor(declared.type, declared.shape);
      continue;
    }
    graph.current_origins = {{"IoType", port.name}};
    MapBuilder map(graph, declared.shape);
    graph.nodes.push_back(map.make_node(map.read(port.value), inner));
  }
  std::ranges::move(model, std::back_inserter(graph.nodes));
  for (Port& port : graph.outputs) {
    if (!is_float(graph[port.value].type) || graph[port.value].type == type || is_next_state(graph, port)) continue;
    graph.current_origins = {{"IoType", port.name}};
    port.value = copy(graph, port.value, type);
  }
  graph.current_origins.clear();
}

void convert_ports(ModelDescription& description, const ImportOptions& options) {
  if (!options.io_type) return;
  const auto convert = [type = *options.io_type](DeclaredPort& port) {
    port.type = type;
    port.type_name = name_of(type);
  };
  for (DeclaredPort& port : description.inputs) {
    if (port.type && takes_io_type(options, port.name, *port.type)) convert(port);
  }
  for (DeclaredPort& port : description.outputs) {
    if (port.type && is_float(*port.type)) convert(port);
  }
}

void restore_declared_types(std::map<std::string, Tensor>& data, const std::vector<DeclaredPort>& inputs,
                            const ImportOptions& options) {
  for (const DeclaredPort& input : inputs) {
    const auto found = data.find(input.name);
    if (found != data.end() && is_float(found->second.type()) && input.type &&
        takes_io_type(options, input.name, *input.type)) {
      found->second = found->second.converted(*input.type);
    }
  }
}

}  // namespace smelt
