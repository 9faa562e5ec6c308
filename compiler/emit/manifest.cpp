#include "compiler/emit/manifest.h"

#include <cuda.h>
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "compiler/emit/example_lengths.h"
#include "compiler/emit/output_folder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/reference/true_shapes.h"
#include "compiler/support/error.h"
#include "compiler/support/paths.h"
#include "compiler/support/text.h"
#include "compiler/support/version.h"

namespace smelt {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

/// A CUDA runtime works with every driver of its major version.
constexpr int kMinDriver = CUDA_VERSION >= 13000 ? 580 : 525;

/// Those that runtime/cudnn/library.cpp looks up.
constexpr const char* kRoutines[] = {
    "cudnnBackendCreateDescriptor",
    "cudnnBackendDestroyDescriptor",
    "cudnnBackendExecute",
    "cudnnBackendFinalize",
    "cudnnBackendSetAttribute",
    "cudnnCreate",
    "cudnnDestroy",
    "cudnnGetErrorString",
    "cudnnGetLastErrorString",
    "cudnnGetVersion",
    "cudnnSetStream",
};

Json ports_json(const std::vector<ProgramPort>& ports, const std::vector<std::string>& labels) {
  Json list = Json::array();
  for (size_t index = 0; index < labels.size(); ++index) {
    const ProgramPort& port = ports[index];
    list.push_back({{"name", port.name},
                    {"type", name_of(port.type)},
                    {"shape", port.shape},
                    {"bytes", element_count(port.shape) * size_of(port.type)},
                    {"file", labels[index] + ".npy"}});
  }
  return list;
}

Json measurement_json(const Measurement& measurement) {
  Json entry = {{"backend", name_of(measurement.candidate.backend)},
                {"engine", measurement.candidate.engine},
                {"knobs", measurement.candidate.knobs}};
  if (!measurement.rejection.empty()) {
    entry["rejection"] = measurement.rejection;
    return entry;
  }
  entry["time_us"] = measurement.time_us;
  entry["workspace_bytes"] = measurement.workspace_bytes;
  entry["libraries"] = measurement.libraries;
  entry["deterministic"] = measurement.deterministic;
  return entry;
}

/// The type of the operands that a task multiplies, which decides the GPU's peak rate.
std::string_view arithmetic_of(const Task& task) {
  const Node& anchor = task.anchor();
  const DType type = task.graph[is_contraction(anchor) ? anchor.inputs[0] : anchor.output()].type;
  return type == DType::F32 && task.allow_tf32 && is_contraction(anchor) ? "tf32" : name_of(type);
}

/// By soname, for those that were found.
Json library_bytes_json(const Project& project) {
  Json sizes = Json::object();
  for (const std::string& soname : project.libraries) {
    for (const std::string& folder : project.library_folders) {
      std::error_code missing;
      const uintmax_t bytes = fs::file_size(fs::path(folder) / soname, missing);
      if (!missing && !sizes.contains(soname)) sizes[soname] = bytes;
    }
  }
  return sizes;
}

Json step_json(const Step& step) {
  constexpr const char* kSpaces[] = {"arena", "weights", "input", "output"};
  Json entry = {{"summary", step.task.summary()}, {"origins", Json::array()}};
  for (const Origin& origin : step.origins) {
    entry["origins"].push_back({{"op_type", origin.op_type}, {"name", origin.name}});
  }
  entry.update(measurement_json(step.choice));
  entry["workspace_offset"] = step.workspace_offset;
  entry["reason"] = step.reason;
  entry["flops"] = step.task.flops();
  entry["bytes"] = step.task.bytes();
  entry["arithmetic"] = arithmetic_of(step.task);
  if (const auto* launches = std::get_if<Launches>(&step.code)) {
    entry["kernel"] = launches->front().name;
    for (const KernelCode& kernel : *launches) entry["kernels"].push_back(kernel.name);
  }
  entry["after"] = step.after;
  entry["operands"] = Json::array();
  for (size_t operand = 0; operand < step.addresses.size(); ++operand) {
    const Value& value = step.task.operand_value(operand);
    const Address& address = step.addresses[operand];
    entry["operands"].push_back({{"written", operand >= step.task.input_count()},
                                 {"type", name_of(value.type)},
                                 {"shape", value.shape},
                                 {"space", kSpaces[static_cast<size_t>(address.space)]},
                                 {"port", address.port},
                                 {"offset", address.offset}});
    if (address.space == Address::Space::Weights) entry["operands"].back()["strides"] = value.layout->strides;
  }
  entry["others"] = Json::array();
  for (const Measurement& other : step.others) entry["others"].push_back(measurement_json(other));
  return entry;
}

Json variant_json(const Project& project, const Variant& variant) {
  const Program& program = variant.program;
  Json dims = Json::object();
  for (const auto& [name, extent] : variant.dims) dims[name] = extent;
  Json cuts = Json::array();
  for (const Cut& cut : variant.lowering.cuts) cuts.push_back({cut.first, cut.end, cut.batch_pieces, cut.space_pieces});
  return {{"dims", dims},
          {"inputs", ports_json(program.inputs, project.input_labels)},
          {"outputs", ports_json(program.outputs, project.output_labels)},
          {"arena_bytes", program.arena_bytes},
          {"arena_lower_bound_bytes", program.arena_lower_bound_bytes},
          {"weight_bytes", variant.own_weight_bytes},
          {"row_dependence", variant.row_dependence},
          {"lowering",
           {{"channels_last", variant.lowering.strategy.channels_last},
            {"unrolls_recurrent", variant.lowering.strategy.unrolls_recurrent},
            {"keeps_recurrent", variant.lowering.strategy.keeps_recurrent},
            {"multiplies_codes", variant.lowering.strategy.multiplies_codes},
            {"spends_memory", variant.lowering.strategy.spends_memory},
            {"cuts", cuts},
            {"structure", variant.lowering.structure}}}};
}

Json states_json(const Project& project) {
  Json list = Json::array();
  for (const ProjectState& state : project.states) {
    Json& entry = list.emplace_back(ports_json({state.port}, {state.label})[0]);
    if (!state.next_name.empty()) entry["next"] = {{"name", state.next_name}, {"file", state.next_label + ".npy"}};
  }
  return list;
}

/// For each axis its extent, the name of its dimension, or null where it is worked out from dimensions.
Json axes_json(const Lengths& lengths, const Lengths::TrueShape& shape) {
  Json axes = Json::array();
  for (const Lengths::Formula& extent : shape) {
    const std::optional<size_t> dimension = dimension_of(extent);
    const bool is_fixed = extent.result().op == Op::Constant;
    axes.push_back(dimension  ? Json(lengths.dimensions[*dimension].name)
                   : is_fixed ? Json(extent.result().integer)
                              : Json());
  }
  return axes;
}

void add_lengths(const Program& program, Json& variant) {
  constexpr const char* kUpdates[] = {"keep", "replace", "in_place", "append"};
  const Lengths& lengths = *program.lengths;
  const Dims example = example_lengths(lengths);
  variant["dimensions"] = variant["states"] = Json::array();
  for (size_t index = 0; index < example.size(); ++index) {
    const auto& [name, bound] = lengths.dimensions[index];
    variant["dimensions"].push_back({{"name", name}, {"bound", bound}, {"example", example[index]}});
  }
  const auto describe = [&](Json& port, const Lengths::TrueShape& shape) {
    port["axes"] = axes_json(lengths, shape);
    port["example_shape"] = reference::true_shape(shape, example);
  };
  for (size_t index = 0; index < lengths.caller_inputs(); ++index)
    describe(variant["inputs"][index], lengths.inputs[index]);
  for (size_t index = 0; index < lengths.caller_outputs(); ++index)
    describe(variant["outputs"][index], lengths.outputs[index]);
  for (const auto& [output, axis, place] : lengths.measured_axes) {
    variant["outputs"][output]["axes"][axis] = nullptr;
    variant["outputs"][output]["measured_axes"].push_back(axis);
  }
  for (const Lengths::State& state : lengths.states) {
    variant["states"].push_back(
        {{"name", program.inputs[state.input].name}, {"update", kUpdates[static_cast<size_t>(state.update)]}});
    describe(variant["states"].back(), lengths.inputs[state.input]);
  }
}

void add_variant(const Project& project, size_t index, Json& manifest) {
  const Variant& variant = project.variants[index];
  manifest["variants"].push_back(variant_json(project, variant));
  if (project.has_lengths()) add_lengths(variant.program, manifest["variants"].back());
  for (size_t at = 0; at < variant.program.steps.size(); ++at) {
    Json step = {{"variant", index}};
    step.update(step_json(variant.program.steps[at]));
    if (at < variant.steps.size()) step.update({{"nodes", variant.steps[at].nodes}, {"task", variant.steps[at].task}});
    manifest["steps"].push_back(std::move(step));
  }
  for (const ArenaBuffer& buffer : variant.program.buffers) {
    manifest["buffers"].push_back({{"variant", index},
                                   {"label", buffer.label},
                                   {"offset", buffer.offset},
                                   {"bytes", buffer.bytes},
                                   {"first_step", buffer.first_step},
                                   {"last_step", buffer.last_step},
                                   {"is_workspace", buffer.is_workspace}});
  }
}

std::vector<ManifestPort> parse_ports(const Json& json) {
  std::vector<ManifestPort> ports;
  for (const Json& port : json) {
    ports.push_back({port.at("name"), port.at("type"), port.at("shape")});
    const Json axes = port.value("axes", Json::array());
    for (int64_t axis = 0; axis < std::ssize(axes); ++axis) {
      if (!axes[axis].is_number()) ports.back().bounded_axes.push_back(axis);
    }
  }
  return ports;
}

std::vector<std::string> parse_states(const Json& json, bool only_kept) {
  std::vector<std::string> names;
  for (size_t index = 0; json.contains("states") && index < json.at("states").size(); ++index) {
    const auto keeps = [&](const Json& variant) { return variant.at("states").at(index).at("update") == "keep"; };
    if (!only_kept || std::ranges::all_of(json.at("variants"), keeps))
      names.push_back(json.at("states")[index].at("name"));
  }
  return names;
}

std::vector<ManifestVariant> parse_variants(const Json& json) {
  std::vector<ManifestVariant> variants;
  for (const Json& variant : json.value("variants", Json::array())) {
    if (!variant.contains("row_dependence")) return {};
    variants.push_back(
        {parse_ports(variant.at("inputs")), parse_ports(variant.at("outputs")), variant.at("row_dependence")});
  }
  return variants;
}

Manifest parse_manifest(const Json& json) {
  return {
      .name = json.at("name"),
      .target = json.at("target"),
      .min_driver = json.at("min_driver"),
      .files = json.at("files"),
      .weights_path = json.at("weights").at("file"),
      .embeds_weights = json.at("weights").at("embedded"),
      .weights_layout = json.at("weights").at("layout"),
      .weight_bytes = json.at("weight_bytes"),
      .variant_count = json.contains("variants") ? json.at("variants").size() : 1,
      .variants = parse_variants(json),
      .cudnn_version = json.at("cudnn").at("version"),
      .libraries = json.at("libraries"),
      .library_folders = json.at("cudnn").at("library_folders"),
      .states = parse_states(json, false),
      .kept_states = parse_states(json, true),
  };
}

}  // namespace

std::string manifest_text(const Project& project, const FileTree& sources) {
  const Program& program = project.program;
  Json manifest = {
      {"format_version", kFormatVersion},
      {"smelt_version", version()},
      {"name", program.name},
      {"target", fmt::format("sm_{}", program.target.sm)},
      {"min_driver", kMinDriver},
      {"precision", name_of(program.precision)},
      {"gpu", program.gpu},
      {"cudnn",
       {{"set", name_of(project.cudnn_set)},
        {"version", project.cudnn.version},
        {"library_folders", project.library_folders},
        {"multiprocessors", project.multiprocessors}}},
      {"libraries", project.libraries},
      {"library_bytes", library_bytes_json(project)},
      {"routines", project.uses_cudnn() ? Json(kRoutines) : Json::array()},
      {"arena_bytes", project.arena_bytes},
      {"arena_lower_bound_bytes", project.arena_lower_bound_bytes},
      {"weight_bytes", program.weights.byte_size()},
      {"weights",
       {{"file", project.weights_path},
        {"embedded", project.embeds_weights},
        {"layout", project.weights_layout},
        {"literals", project.options.notes.literals}}},
      {"flags", project.options.notes.flags},
      {"constant_inputs", project.options.notes.constants},
      {"inputs", ports_json(program.inputs, project.input_labels)},
      {"outputs", ports_json(program.outputs, project.output_labels)},
      {"input_formats", project.options.input_formats},
      {"cut", project.options.is_cut},
      {"bounds", project.options.bounds},
      {"random_inputs", project.options.has_random_inputs},
      {"variants", Json::array()},
      {"steps", Json::array()},
      {"buffers", Json::array()},
      {"files", Json::array()},
  };
  if (program.target.stand_in != 0) manifest["stand_in"] = fmt::format("sm_{}", program.target.stand_in);
  if (project.has_lengths()) manifest["states"] = states_json(project);
  for (size_t index = 0; index < project.variants.size(); ++index) add_variant(project, index, manifest);
  for (const auto& [path, contents] : sources) manifest["files"].push_back(path);
  std::string text = manifest.dump(1, ' ', false, Json::error_handler_t::replace);
  // It keeps its own, denser, line breaks.
  if (const std::string& recipe = project.options.notes.recipe.json; !recipe.empty())
    text.insert(text.rfind('\n'), ",\n \"recipe\": " + recipe);
  return text + "\n";
}

bool has_generated_project(const fs::path& directory) {
  std::string first_line;
  std::getline(std::ifstream(directory / "CMakeLists.txt"), first_line);
  return first_line.starts_with('#') && first_line.find(": a model compiled by smelt for sm_") != std::string::npos;
}

void refuse_damaged_manifest(const fs::path& directory, std::string_view cause) {
  if (cause.starts_with("[json.")) cause.remove_prefix(cause.find(' ') + 1);
  throw InputError("{} is damaged: {}\nrestore it from a copy, or delete it and compile the model again",
                   quote((directory / kManifestName).string()), cause);
}

void refuse_unfinished(const fs::path& directory) {
  if (unfinished_files(directory).empty()) return;
  throw InputError("smelt was interrupted while it changed {}\nrun that command again", quote(directory.string()));
}

std::optional<Manifest> read_manifest(const fs::path& directory) {
  refuse_unfinished(directory);
  std::error_code unreadable;
  if (!fs::is_regular_file(directory / kManifestName, unreadable)) return std::nullopt;
  const std::string text = read_file(directory / kManifestName);
  const bool is_ours = text.empty() || text.find("\"smelt_version\"") != std::string::npos;
  if (!is_ours && !has_generated_project(directory)) return std::nullopt;
  try {
    const Json json = Json::parse(text);
    if (json.contains("bundle_format_version")) return std::nullopt;
    Manifest manifest = parse_manifest(json);
    if (identifier_part(manifest.name) != manifest.name)
      refuse_damaged_manifest(directory, "its name is no identifier");
    if (!stays_inside(manifest.weights_path) || !std::ranges::all_of(manifest.files, stays_inside) ||
        !std::ranges::all_of(manifest.libraries, stays_inside)) {
      refuse_damaged_manifest(directory, "it names a file outside its folder");
    }
    return manifest;
  } catch (const Json::exception& error) {
    refuse_damaged_manifest(directory, error.what());
  }
}

}  // namespace smelt
