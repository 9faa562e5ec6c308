#include "compiler/emit/project.h"

#include <algorithm>
#include <set>

#include "compiler/emit/weights_file.h"
#include "compiler/ir/lengths.h"
#include "compiler/support/error.h"

namespace smelt {
namespace {

std::vector<std::string> libraries_of(const std::vector<Variant>& variants, bool uses_cudnn) {
  std::set<std::string> libraries;
  for (const Variant& variant : variants) {
    for (const Step& step : variant.program.steps)
      libraries.insert(step.choice.libraries.begin(), step.choice.libraries.end());
  }
  // The runtime itself loads these two.
  if (uses_cudnn) libraries.insert({"libcudnn.so.9", "libcudnn_graph.so.9"});
  return {libraries.begin(), libraries.end()};
}

std::vector<std::string> folders_of(const CudnnInstall& cudnn, const std::vector<std::string>& libraries) {
  std::vector<std::string> folders;
  if (!cudnn.library_directory.empty()) folders.push_back(cudnn.library_directory);
  for (const std::string& file : cudnn.library_paths) {
    const fs::path path = file;
    // A real file may have more digits than its soname.
    const bool needed = std::ranges::any_of(
        libraries, [&](const std::string& soname) { return path.filename().string().starts_with(soname); });
    if (needed && std::ranges::count(folders, path.parent_path().string()) == 0) folders.push_back(path.parent_path());
  }
  return folders;
}

std::vector<ProjectState> states_of(const std::vector<Variant>& variants) {
  std::vector<ProjectState> states;
  for (const Variant& variant : variants) {
    const Program& program = variant.program;
    SMELT_CHECK(!program.lengths == !variants.front().program.lengths);
    for (size_t index = 0; program.lengths && index < program.lengths->states.size(); ++index) {
      const Lengths::State& state = program.lengths->states[index];
      SMELT_CHECK(state.input == program.lengths->caller_inputs() + index);
      const ProgramPort& port = program.inputs[state.input];
      if (&variant == variants.data()) states.push_back({.port = port});
      const ProgramPort& first = states.at(index).port;
      SMELT_CHECK(port.name == first.name && port.type == first.type && port.shape == first.shape);
      if (state.output) states[index].next_name = program.outputs[*state.output].name;
    }
  }
  return states;
}

/// Gives the labels of the first `count` ports, and sets the states' to others.
std::vector<std::string> label_side(const std::vector<ProgramPort>& ports, size_t count,
                                    std::vector<ProjectState>& states, bool is_input) {
  std::vector<std::string> names;
  for (size_t index = 0; index < count; ++index) names.push_back(ports[index].name);
  std::vector<std::string*> targets;
  for (ProjectState& state : states) {
    if (!is_input && state.next_name.empty()) continue;
    names.push_back(is_input ? state.port.name : state.next_name);
    targets.push_back(is_input ? &state.label : &state.next_label);
  }
  std::vector<std::string> labels = file_labels(names);
  for (size_t index = 0; index < targets.size(); ++index) *targets[index] = labels[count + index];
  labels.resize(count);
  return labels;
}

}  // namespace

Project::Project(const std::vector<Variant>& variants, const EmitOptions& options)
    : variants(variants),
      program(variants.front().program),
      options(options),
      embeds_weights(options.weights == WeightStorage::Embedded && program.weights.byte_size() <= kMostEmbeddedBytes),
      weights_path("share/" + program.name + ".weights"),
      weights_layout(weights_layout_of(variants)),
      states(states_of(variants)) {
  const Lengths* lengths = program.lengths.get();
  input_labels = label_side(program.inputs, lengths ? lengths->caller_inputs() : program.inputs.size(), states, true);
  output_labels =
      label_side(program.outputs, lengths ? lengths->caller_outputs() : program.outputs.size(), states, false);
  for (const Variant& variant : variants) {
    const Program& each = variant.program;
    arena_bytes = std::max(arena_bytes, each.arena_bytes);
    arena_lower_bound_bytes = std::max(arena_lower_bound_bytes, each.arena_lower_bound_bytes);
    if (each.cudnn_set == CudnnSet::None) continue;
    if (!uses_cudnn()) cudnn = each.cudnn;
    multiprocessors = variant.multiprocessors;
    if (cudnn_set != CudnnSet::Full) cudnn_set = each.cudnn_set;
    std::ranges::copy(each.cudnn.library_paths, std::back_inserter(cudnn.library_paths));
  }
  libraries = libraries_of(variants, uses_cudnn());
  library_folders = folders_of(cudnn, libraries);
}

bool Project::has_seed() const {
  return has_lengths() &&
         std::ranges::any_of(variants, [](const Variant& each) { return each.program.lengths->has_seed; });
}

bool Project::measures(size_t output) const {
  return has_lengths() && std::ranges::any_of(variants, [&](const Variant& each) {
           return std::ranges::count(each.program.lengths->measured_axes, output, &Lengths::MeasuredAxis::output) > 0;
         });
}

std::vector<std::string> built_products(const std::string& name) {
  return {"bin/" + name, "lib/lib" + name + ".a", "lib/lib" + name + ".so"};
}

}  // namespace smelt
