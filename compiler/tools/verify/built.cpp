#include "compiler/tools/verify/built.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/emit/manifest.h"
#include "compiler/import/io_type.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/support/error.h"
#include "compiler/support/formats/npy.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using Json = nlohmann::ordered_json;

std::vector<BuiltModel::PortFile> read_ports(const Json& list) {
  std::vector<BuiltModel::PortFile> ports;
  for (const Json& port : list) {
    ports.push_back({port.at("name").get<std::string>(),
                     port.at(port.contains("example_shape") ? "example_shape" : "shape").get<Shape>(),
                     port.at("file").get<std::string>()});
  }
  return ports;
}

void read_lengths(const Json& states, const Json& entry, BuiltModel& variant) {
  variant.has_lengths = true;
  for (const Json& dimension : entry.at("dimensions"))
    variant.dimensions.push_back({dimension.at("name"), dimension.at("bound"), dimension.at("example")});
  for (size_t index = 0; index < states.size(); ++index) {
    const Json& state = states.at(index);
    const Shape shape = entry.at("states").at(index).at("example_shape");
    variant.inputs.push_back({state.at("name"), shape, state.at("file"), true});
    if (state.contains("next"))
      variant.outputs.push_back({state["next"].at("name"), {}, state["next"].at("file"), true});
  }
}

template <typename Ports>
std::string sorted_names(const Ports& ports) {
  std::vector<std::string> names;
  for (const auto& port : ports) names.push_back(quote(port.name));
  std::ranges::sort(names);
  return names.empty() ? "none" : join(names, ", ");
}

void require_same_ports(const char* kind, const std::vector<BuiltModel::PortFile>& built,
                        const std::vector<Port>& model) {
  if (sorted_names(built) == sorted_names(model)) return;
  throw InputError(
      "the executable has the {} {}, but the model has {}\ngive the model and the --const flags that it "
      "was compiled with",
      kind, sorted_names(built), sorted_names(model));
}

const BuiltModel::PortFile& entry_of(const std::vector<BuiltModel::PortFile>& built, const Port& port) {
  return *std::ranges::find(built, port.name, &BuiltModel::PortFile::name);
}

/// The model's outputs, without those of the states that the executable keeps as they are.
std::vector<Port> written_outputs(const BuiltModel& built, const Graph& graph) {
  const auto count_states = [](const auto& ports) {
    return std::ranges::count(ports, true, &BuiltModel::PortFile::is_state);
  };
  std::vector<Port> written = graph.outputs;
  const size_t missing = std::erase_if(written, [&](const Port& port) {
    return std::ranges::count(built.outputs, port.name, &BuiltModel::PortFile::name) == 0;
  });
  return std::cmp_less_equal(missing, count_states(built.inputs) - count_states(built.outputs)) ? written
                                                                                                : graph.outputs;
}

void run_executable(const std::vector<std::string>& command) {
  ProcessResult result = run_process(command);
  if (result.status == kDone) return;
  if (result.output.ends_with('\n')) result.output.pop_back();
  const std::string message =
      fmt::format("{} ended with status {}\n{}", quote(command[0]), result.status, result.output);
  if (result.status == kInputRefused) throw InputError("{}", message);
  if (result.status == kBadEnvironment || result.status == 127) throw EnvironmentError("{}", message);
  throw InternalError("{}", message);
}

}  // namespace

std::vector<BuiltModel> open_built_model(const fs::path& folder) {
  refuse_unfinished(folder);
  const fs::path path = folder / "manifest.json";
  std::error_code ignored;
  if (!fs::exists(path, ignored)) {
    throw InputError("{} has no manifest.json\n--built takes a folder that `smelt compile` wrote",
                     quote(folder.string()));
  }
  BuiltModel built;
  std::vector<BuiltModel> variants;
  try {
    const Json manifest = Json::parse(read_file(path));
    built.executable = fs::absolute(folder) / "bin" / manifest.at("name").get<std::string>();
    const auto* precision = std::ranges::find(kPrecisionNames, manifest.at("precision").get<std::string>());
    if (precision == std::end(kPrecisionNames)) throw InputError("{} has an unknown precision", quote(path.string()));
    built.precision = static_cast<Precision>(precision - kPrecisionNames);
    built.inputs = read_ports(manifest.at("inputs"));
    built.outputs = read_ports(manifest.at("outputs"));
    built.input_formats = manifest.value("input_formats", built.input_formats);
    constexpr std::string_view kIoType = "--io-type=";
    for (const std::string& flag : manifest.value("flags", std::vector<std::string>())) {
      if (flag.starts_with(kIoType)) built.io_type = parse_io_type(flag.substr(kIoType.size()));
    }
    built.is_cut = manifest.value("cut", false);
    built.bounds = manifest.value("bounds", built.bounds);
    built.has_random_inputs = manifest.value("random_inputs", false);
    for (const Json& entry : manifest.value("variants", Json::array())) {
      BuiltModel& variant = variants.emplace_back(built);
      for (const auto& [name, extent] : entry.at("dims").items())
        variant.dims.emplace_back(name, extent.get<int64_t>());
      variant.inputs = read_ports(entry.at("inputs"));
      variant.outputs = read_ports(entry.at("outputs"));
      if (manifest.contains("states")) read_lengths(manifest.at("states"), entry, variant);
    }
  } catch (const Json::exception& error) {
    refuse_damaged_manifest(folder, error.what());
  }
  if (!fs::exists(built.executable, ignored)) {
    throw InputError("{} does not exist\ncompile the model without --no-build", quote(built.executable.string()));
  }
  return variants.empty() ? std::vector{built} : variants;
}

std::vector<Tensor> run_built_model(const BuiltModel& built, const Graph& graph, const std::vector<Tensor>& inputs,
                                    const std::string& weights) {
  require_same_ports("inputs", built.inputs, graph.inputs);
  const std::vector<Port> written = written_outputs(built, graph);
  require_same_ports("outputs", built.outputs, written);
  const TemporaryDirectory scratch;
  const fs::path results = scratch.path() / "outputs";
  std::vector<std::string> command{built.executable, "--output-dir", results};
  if (!weights.empty()) command.insert(command.end(), {"--weights", weights});
  if (built.variant) command.insert(command.end(), {"--variant", std::to_string(*built.variant)});
  for (size_t i = 0; i < inputs.size(); ++i) {
    const fs::path file = scratch.path() / fmt::format("input_{}.npy", i);
    write_npy(file, inputs[i]);
    // The executable also knows an input by its file's stem, which unlike its name can hold no "=" or NUL.
    const fs::path label = fs::path(entry_of(built.inputs, graph.inputs[i]).file).stem();
    command.insert(command.end(), {"--input", label.string() + "=" + file.string()});
  }
  run_executable(command);

  std::vector<Tensor> outputs;
  const std::vector<Tensor> kept = written.size() < graph.outputs.size() ? reference::evaluate(graph, inputs) : outputs;
  for (const Port& port : graph.outputs) {
    if (std::ranges::count(written, port.name, &Port::name) == 0) {
      outputs.push_back(kept[outputs.size()]);
      continue;
    }
    const BuiltModel::PortFile& entry = entry_of(built.outputs, port);
    const Tensor output = read_npy(results / entry.file);
    // A state may be stored in another float type than the model's.
    outputs.push_back(entry.is_state && is_float(output.type()) ? output.converted(graph[port.value].type) : output);
  }
  return outputs;
}

}  // namespace smelt
