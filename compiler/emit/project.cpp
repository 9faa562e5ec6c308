#include "compiler/emit/project.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/support/hash.h"

namespace smelt {
namespace {

std::string weights_layout_of(const Program& program) {
  std::string text = std::to_string(program.weights.byte_size());
  for (const Step& step : program.steps) {
    std::string places;
    for (size_t operand = 0; operand < step.addresses.size(); ++operand) {
      const Address& address = step.addresses[operand];
      if (address.space == Address::Space::Weights) places += fmt::format(" {}@{}", operand, address.offset);
    }
    if (!places.empty()) text += "\n" + fingerprint(step.task.signature()) + places;
  }
  return fingerprint(text);
}

std::vector<std::string> libraries_of(const Program& program) {
  std::set<std::string> libraries;
  for (const Step& step : program.steps) libraries.insert(step.choice.libraries.begin(), step.choice.libraries.end());
  // The runtime itself loads these two.
  if (program.cudnn_set != CudnnSet::None) libraries.insert({"libcudnn.so.9", "libcudnn_graph.so.9"});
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

Project::Project(const Program& program, const EmitOptions& options)
    : program(program),
      options(options),
      embeds_weights(options.weights == WeightStorage::Embedded && program.weights.byte_size() <= kMostEmbeddedBytes),
      weights_path("share/" + program.name + ".weights"),
      weights_layout(weights_layout_of(program)),
      libraries(libraries_of(program)),
      library_folders(uses_cudnn() ? folders_of(program.cudnn, libraries) : std::vector<std::string>()),
      input_labels(labels_of(program.inputs)),
      output_labels(labels_of(program.outputs)) {}

std::vector<std::string> built_products(const std::string& name) {
  return {"bin/" + name, "lib/lib" + name + ".a", "lib/lib" + name + ".so"};
}

}  // namespace smelt
