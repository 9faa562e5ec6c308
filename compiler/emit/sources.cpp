#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "compiler/emit/length_rules.h"
#include "compiler/emit/project.h"
#include "compiler/emit/step_blocks.h"
#include "compiler/emit/weights_file.h"
#include "compiler/support/checked.h"
#include "compiler/support/templates/embedded.h"
#include "compiler/support/templates/kernel_headers.h"
#include "compiler/support/templates/render.h"
#include "compiler/support/text.h"
#include "compiler/support/version.h"
#include "runtime/executable/npy.h"

namespace smelt {
namespace {

using nlohmann::json;

static_assert(runtime::kPortAlignment == kAccessAlignment && runtime::kArenaAlignment == kBufferAlignment);

/// Starting nvcc costs about as much as compiling this many kernels. The split does not depend on the machine.
constexpr int64_t kKernelsPerUnit = 6;
constexpr int64_t kMostKernelUnits = 14;

/// Each model has its own, so that two link into one program whichever versions of smelt made them.
std::string namespace_of(const Program& program) { return "smelt::for_" + program.name; }

std::string c_type_name(DType type) {
  return upper_case(runtime::traits_of(static_cast<runtime::ElementType>(type)).name);
}

/// The inputs or the outputs.
struct Side {
  const char* name;
  std::vector<ProgramPort> Program::* ports;
  std::vector<std::string> Project::* labels;
};
constexpr Side kSides[] = {{"Input", &Program::inputs, &Project::input_labels},
                           {"Output", &Program::outputs, &Project::output_labels}};

json tensor_data(const ProgramPort& port, size_t index, const std::string& label) {
  return {
      {"index", index},
      {"name", c_string(port.name)},
      {"label", label},
      {"type", port.type == DType::Bool ? "Bool" : upper_case(name_of(port.type))},
      {"c_type", c_type_name(port.type)},
      {"rank", port.shape.size()},
      {"shape", fmt::format("{{{}}}", fmt::join(port.shape, ", "))},
      {"elements", element_count(port.shape)},
      {"bytes", element_count(port.shape) * size_of(port.type)},
  };
}

json state_data(const Project& project) {
  std::vector<std::string> labels;
  for (const ProjectState& state : project.states) labels.push_back(state.label);
  const std::vector<std::string> macros = macro_labels(labels);
  json data = json::array();
  for (size_t index = 0; index < labels.size(); ++index) {
    const ProgramPort& port = project.states[index].port;
    json& entry = data.emplace_back(tensor_data(port, index, labels[index]));
    entry["title"] = comment_text(
        fmt::format("State {}: {}, with room for {}", quote(port.name), name_of(port.type), format_shape(port.shape)));
    entry["macro"] = "STATE_" + macros[index];
  }
  return data;
}

json port_data(const Project& project, const Program& program, const Side& side) {
  const std::vector<std::string>& labels = project.*side.labels;
  const std::vector<std::string> macros = macro_labels(labels);
  json data = json::array();
  for (size_t index = 0; index < labels.size(); ++index) {
    const ProgramPort& port = (program.*side.ports)[index];
    bool varies = false;
    int64_t most_elements = 0;
    for (const Variant& variant : project.variants) {
      const Shape& shape = (variant.program.*side.ports)[index].shape;
      varies = varies || shape != port.shape;
      most_elements = std::max(most_elements, element_count(shape));
    }
    const auto format = project.options.input_formats.find(port.name);
    const bool has_format = side.ports == &Program::inputs && format != project.options.input_formats.end();
    const bool is_measured = side.ports == &Program::outputs && project.measures(index);
    data.emplace_back(tensor_data(port, index, labels[index]))
        .update({
            {"title", comment_text(fmt::format("{} {}: {} {}{}{}", side.name, quote(port.name), name_of(port.type),
                                               varies ? "in the variant's shape" : format_shape(port.shape),
                                               has_format ? ", as " + format->second : "",
                                               is_measured ? " at most, as the data decides" : ""))},
            {"macro", upper_case(fmt::format("{}_{}", side.name, macros[index]))},
            {"varies", varies},
            {"most_elements", most_elements},
            {"most_bytes", most_elements * size_of(port.type)},
        });
  }
  return data;
}

/// BATCH_8_WIDTH_128.
std::string variant_macro(const DimValues& dims, const DimValues& first) {
  std::vector<std::string> names;
  for (const auto& [name, extent] : first) names.push_back(name);
  std::vector<std::string> parts = macro_labels(names);
  for (size_t index = 0; index < names.size(); ++index) {
    parts[index] += fmt::format("_{}", std::ranges::find(dims, names[index], &DimValues::value_type::first)->second);
  }
  return join(parts, "_");
}

json variant_data(const Project& project, const Variant& variant, std::vector<std::string_view>& plans) {
  json data = {{"index", &variant - project.variants.data()},
               {"title", comment_text(format_dim_values(variant.dims))},
               {"macro", variant_macro(variant.dims, project.variants.front().dims)},
               {"steps", step_blocks(variant.program, plans)},
               {"ports", json::array()}};
  for (const Side& side : kSides) {
    const json ports = port_data(project, variant.program, side);
    data["sides"].push_back({{"name", side.name}, {"ports", ports}});
    data["ports"].insert(data["ports"].end(), ports.begin(), ports.end());
  }
  return data;
}

json common_data(const Project& project) {
  const Program& program = project.program;
  json data = {
      {"name", program.name},
      {"NAME", upper_case(program.name)},
      {"namespace", namespace_of(program)},
      {"symbol", "smelt_for_" + program.name},
      {"smelt_version", version()},
      {"sm", program.target.sm},
      {"hardware_sm", program.target.hardware()},
      {"virtual_architecture", program.target.virtual_architecture()},
      {"real_architecture", program.target.real_architecture()},
      {"precision", name_of(program.precision)},
      {"tuning", comment_text(program.gpu.empty() ? "Nothing was tuned." : "Tuned on " + program.gpu + ".")},
      {"arena_bytes", project.arena_bytes},
      {"uses_cudnn", project.uses_cudnn()},
      {"cudnn_version", project.cudnn.version},
      {"multiprocessors", project.multiprocessors},
      {"input_count", project.input_labels.size()},
      {"output_count", project.output_labels.size()},
      {"has_lengths", project.has_lengths()},
      {"has_seed", project.has_seed()},
      {"instance_class", project.has_lengths() ? "BoundedInstance" : "Instance"},
      {"states", state_data(project)},
      {"jit_only", project.cudnn_set == CudnnSet::Jit},
      {"reports_faults", false},
      {"uses_clusters", false},
      {"uses_tensor_maps", false},
      {"kernel_headers", json::array()},
      {"run_functions", {"run", "enqueue", "run_host"}},
      {"built_in_files", json::array()},
  };
  for (size_t type = 0; type < std::size(runtime::kElementTraits); ++type) {
    data["c_types"].push_back(c_type_name(static_cast<DType>(type)));
  }
  return data;
}

void add_weights(const Project& project, json& data, FileTree& files) {
  const Tensor& weights = project.program.weights;
  files[project.weights_path] = weights_file(project.weights_layout, weights);
  data["weight_bytes"] = weights.size();
  data["weights_file_bytes"] = files[project.weights_path].size();
  data["weights_layout"] = project.weights_layout;
  data["weights_path"] = project.weights_path;
  data["embeds_weights"] = project.embeds_weights;
  if (project.embeds_weights) data["built_in_files"].push_back({{"role", "weights"}, {"path", project.weights_path}});
}

void add_cudnn(const Project& project, const std::vector<std::string_view>& plans, json& data, FileTree& files) {
  const std::string path = "src/" + project.program.name + "_plans.bin";
  std::string& contents = files[path];
  for (const std::string_view plan : plans) {
    data["plans"].push_back({{"offset", contents.size()}, {"size", plan.size() + 1}});
    contents.append(plan).push_back('\0');
  }
  data["built_in_files"].push_back({{"role", "plans"}, {"path", path}});
  for (const std::string& library : project.libraries) data["libraries"].push_back(c_string(library));

  std::vector<std::string> run_path;
  for (const std::string& folder : project.library_folders) run_path.push_back(cmake_string(folder));
  data["run_path"] = join(run_path, " ");
  data["cudnn_include_directory"] = cmake_string(project.cudnn.include_directory);
}

/// A response file, `@FILE` to a compiler, that gives the users of the static library its run path.
std::string link_flags(const Project& project) {
  std::string flags;
  for (const std::string& folder : project.library_folders) {
    flags += "-Xlinker -rpath -Xlinker \"" + replace_all(replace_all(folder, "\\", "\\\\"), "\"", "\\\"") + "\"\n";
  }
  return flags;
}

/// Copies a header of kernels/ as it is, with those that it includes.
void add_kernel_header(const std::string& header, json& data, FileTree& files) {
  if (files.contains(header)) return;
  for (const std::string& path : with_included_headers(header)) {
    if (files.try_emplace(path, embedded_files().at(path)).second) data["kernel_headers"].push_back(path);
  }
}

bool needs_runtime_file(const Project& project, std::string_view path) {
  if (path.starts_with("runtime/cudnn/")) return project.uses_cudnn();
  if (path.starts_with("runtime/lengths/") || path.starts_with("runtime/executable/lengths/"))
    return project.has_lengths();
  if (path == "runtime/executable/fixed_job.cpp") return !project.has_lengths();
  return path.starts_with("runtime/");
}

/// Its last part is for bounded dimensions and state alone.
std::string python_module(const Project& project) {
  const std::string_view text = embedded_files().at("templates/project/module.py");
  const size_t last_part = text.find("\n\n# Bounded dimensions and state.");
  SMELT_CHECK(last_part != std::string_view::npos);
  return std::string(project.has_lengths() ? text : text.substr(0, last_part));
}

/// Copies the runtime into the model's namespace.
void add_runtime(const Project& project, json& data, FileTree& files) {
  for (const auto& [path, contents] : embedded_files()) {
    if (!needs_runtime_file(project, path)) continue;
    files[std::string(path)] = replace_all(contents, "smelt::runtime", namespace_of(project.program) + "::runtime");
    if (path.ends_with(".cpp")) {
      data[path.starts_with("runtime/executable/") ? "executable_sources" : "library_sources"].push_back(path);
    }
  }
}

/// The steps that use a kernel, by variant.
using Users = std::map<size_t, std::vector<size_t>>;

std::string describe_users(const Project& project, const Users& users) {
  std::vector<std::string> parts;
  for (const auto& [variant, steps] : users) {
    parts.push_back(fmt::format("Step{} {}", steps.size() > 1 ? "s" : "", fmt::join(steps, ", ")));
    if (project.variants.size() > 1) parts.back() += fmt::format(" of variant {}", variant);
  }
  return parts.empty() ? "Before each run" : join(parts, ". ");
}

void add_kernels(const Project& project, json& data, FileTree& files) {
  const Program& program = project.program;
  std::vector<const KernelCode*> kernels;
  std::map<std::string, const KernelCode*> by_name;
  std::map<std::string, Users> users;
  for (size_t variant = 0; variant < project.variants.size(); ++variant) {
    const std::vector<Step>& steps = project.variants[variant].program.steps;
    for (size_t index = 0; index < steps.size(); ++index) {
      const auto* launches = std::get_if<Launches>(&steps[index].code);
      if (launches == nullptr) continue;
      for (const KernelCode& kernel : *launches) {
        const auto [first, is_new] = by_name.try_emplace(kernel.name, &kernel);
        if (is_new) kernels.push_back(&kernel);
        users[kernel.name][variant].push_back(index);
        SMELT_CHECK(first->second->source == kernel.source);
      }
    }
  }
  const KernelCode store_lengths = project.has_lengths() ? lengths_kernel(project) : KernelCode();
  if (project.has_lengths()) kernels.push_back(&store_lengths);
  for (const KernelCode* kernel : kernels) {
    if (kernel->reports_faults) data["reports_faults"] = true;
    if (kernel->cluster > 1) data["uses_clusters"] = true;
    if (!kernel->tensor_maps.empty()) data["uses_tensor_maps"] = true;
    add_kernel_header(kernel->header, data, files);
  }
  if (data["uses_tensor_maps"]) add_kernel_header("kernels/tensor_map.h", data, files);

  data["kernel_names"] = data["kernel_units"] = json::array();
  const size_t unit_count = std::min(ceil_div(std::ssize(kernels), kKernelsPerUnit), kMostKernelUnits);
  for (size_t unit = 0; unit < unit_count; ++unit) {
    json unit_data = {{"name", program.name}, {"namespace", namespace_of(program)}, {"headers", json::array()}};
    std::set<std::string> headers;
    for (size_t at = unit * kernels.size() / unit_count; at < (unit + 1) * kernels.size() / unit_count; ++at) {
      const KernelCode& kernel = *kernels[at];
      if (!kernel.header.empty() && headers.insert(kernel.header).second) unit_data["headers"].push_back(kernel.header);
      unit_data["kernels"].push_back({
          {"name", kernel.name},
          {"users", describe_users(project, users[kernel.name])},
          {"source", kernel.source.substr(0, kernel.source.find_last_not_of('\n') + 1)},
      });
      data["kernel_names"].push_back(kernel.name);
    }
    data["kernel_units"].push_back(fmt::format("kernels_{}", unit));
    files[fmt::format("src/kernels_{}.cu", unit)] = render("project/kernels.cu.inja", unit_data);
  }
}

}  // namespace

FileTree generate_sources(const Project& project) {
  const std::string& name = project.program.name;
  FileTree files;
  json data = common_data(project);
  std::vector<std::string_view> plans;
  for (const Variant& variant : project.variants) data["variants"].push_back(variant_data(project, variant, plans));
  data["ports"] = data["variants"][0]["ports"];
  SMELT_CHECK(project.uses_cudnn() == !plans.empty());
  add_weights(project, data, files);
  if (project.uses_cudnn()) add_cudnn(project, plans, data, files);
  add_runtime(project, data, files);
  add_kernels(project, data, files);

  const std::pair<std::string, std::string> templates[] = {
      {"CMakeLists.txt", "CMakeLists.txt"},
      {"include/" + name + ".h", "header.h"},
      {"lib/pkgconfig/" + name + ".pc", "package.pc"},
      {"src/api.cpp", "api.cpp"},
      {"src/config.cmake", "config.cmake"},
      {"src/data.cpp", "data.cpp"},
      {"src/exports.map", "exports.map"},
      {"src/steps.cpp", "steps.cpp"},
  };
  for (const auto& [path, source] : templates) files[path] = render("project/" + source + ".inja", data);
  if (project.has_lengths()) {
    data["rules"] = length_rules(project, data["states"]);
    files["src/lengths.cpp"] = render("project/lengths/lengths.cpp.inja", data);
  }
  files["lib/" + name + ".link-flags"] = link_flags(project);
  files["python/" + name + ".py"] = python_module(project);
  return files;
}

}  // namespace smelt
