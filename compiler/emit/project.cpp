#include "compiler/emit/project.h"

#include <algorithm>
#include <set>

#include "compiler/emit/weights_file.h"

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

std::vector<std::string> labels_of(const std::vector<ProgramPort>& ports) {
  std::vector<std::string> names;
  for (const ProgramPort& port : ports) names.push_back(port.name);
  return file_labels(names);
}

}  // namespace

Project::Project(const std::vector<Variant>& variants, const EmitOptions& options)
    : variants(variants),
      program(variants.front().program),
      options(options),
      embeds_weights(options.weights == WeightStorage::Embedded && program.weights.byte_size() <= kMostEmbeddedBytes),
      weights_path("share/" + program.name + ".weights"),
      weights_layout(weights_layout_of(variants)),
      input_labels(labels_of(program.inputs)),
      output_labels(labels_of(program.outputs)) {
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

std::vector<std::string> built_products(const std::string& name) {
  return {"bin/" + name, "lib/lib" + name + ".a", "lib/lib" + name + ".so"};
}

}  // namespace smelt
