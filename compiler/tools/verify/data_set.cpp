#include "compiler/tools/verify/data_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/support/error.h"
#include "compiler/support/formats/npy.h"
#include "compiler/support/formats/npz.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using Tensors = std::map<std::string, Tensor>;

/// PREFIX0SUFFIX, PREFIX1SUFFIX and so on, as far as they exist with one of the suffixes.
std::vector<fs::path> numbered(const fs::path& folder, std::string_view prefix,
                               const std::vector<std::string>& suffixes) {
  std::map<std::string, fs::path> entries;
  std::error_code unreadable;
  for (const fs::path& path : fs::directory_iterator(folder, unreadable))
    entries[lower_case(path.filename().string())] = path;
  std::vector<fs::path> paths;
  while (true) {
    const std::string stem = fmt::format("{}{}", prefix, paths.size());
    const auto suffix =
        std::ranges::find_if(suffixes, [&](const std::string& each) { return entries.contains(stem + each); });
    if (suffix == suffixes.end()) return paths;
    paths.push_back(entries.at(stem + *suffix));
  }
}

std::vector<fs::path> port_files(const fs::path& folder, const std::string& kind) {
  return numbered(folder, kind + "_", {".pb", ".npy"});
}

bool has_port(const std::vector<DeclaredPort>& ports, const std::string& name) {
  return std::ranges::count(ports, name, &DeclaredPort::name) > 0;
}

std::string names_of(const std::vector<DeclaredPort>& ports) {
  std::vector<std::string> names;
  for (const DeclaredPort& port : ports) names.push_back(quote(port.name));
  return names.empty() ? "none" : join(names, ", ");
}

Tensors read_ports(const fs::path& folder, const std::string& kind, const std::vector<DeclaredPort>& ports) {
  for (const DeclaredPort& port : ports) {
    if (port.type || port.type_name == "undefined") continue;
    throw InputError("{} {} has the type {}, which is not supported", kind, quote(port.name), port.type_name);
  }
  const std::vector<fs::path> files = port_files(folder, kind);
  if (files.size() > ports.size()) {
    throw InputError("{} holds {} {}s, but the model has {}", quote(folder.string()), files.size(), kind, ports.size());
  }
  Tensors tensors;
  for (size_t index = 0; index < files.size(); ++index) {
    std::string name;
    const Tensor tensor =
        has_extension(files[index], ".pb") ? read_tensor_proto(files[index], &name) : read_npy(files[index]);
    if (!has_port(ports, name)) name = ports[index].name;
    // A model may list an output twice.
    if (const auto [first, is_new] = tensors.emplace(name, tensor);
        !is_new && first->second.byte_view() != tensor.byte_view()) {
      throw InputError("{} holds the {} {} twice, with different values", quote(folder.string()), kind, quote(name));
    }
  }
  return tensors;
}

/// The arrays for some ports, whose names are added to `taken`. The first `skipped` unnamed ones are for other ports.
Tensors take_arrays(const Tensors& arrays, const std::string& kind, const std::vector<DeclaredPort>& ports,
                    size_t skipped, std::set<std::string>& taken) {
  Tensors tensors;
  for (size_t index = 0; index < ports.size(); ++index) {
    for (const std::string& name :
         {ports[index].name, fmt::format("{}_{}", kind, index), fmt::format("arr_{}", skipped + index)}) {
      if (!arrays.contains(name)) continue;
      tensors.emplace(ports[index].name, arrays.at(name));
      taken.insert(name);
      break;
    }
  }
  return tensors;
}

DataSet read_archive(const fs::path& path, const ModelDescription& model) {
  const Tensors arrays = read_npz(path);
  if (arrays.empty()) throw InputError("{} holds no arrays", quote(path.string()));
  std::set<std::string> taken;
  DataSet data{take_arrays(arrays, "input", model.inputs, 0, taken),
               take_arrays(arrays, "output", model.outputs, model.inputs.size(), taken)};
  if (taken.empty() && arrays.size() == 1 && model.inputs.size() == 1)
    return {{{model.inputs[0].name, arrays.begin()->second}}};
  for (const auto& [name, array] : arrays) {
    if (taken.contains(name)) continue;
    throw InputError("{} holds the array {}, which is for no input or output\nthe model takes {} and gives {}",
                     quote(path.string()), quote(name), names_of(model.inputs), names_of(model.outputs));
  }
  return data;
}

std::string input_for(const InputFile& file, std::vector<DeclaredPort> inputs, const ImportOptions& options) {
  std::string name = file.name.empty() ? file.path.stem().string() : file.name;
  if (has_port(inputs, name)) return name;
  if (!file.name.empty()) {
    throw InputError("--input names {}, but the model has no such input\nit has {}", quote(name), names_of(inputs));
  }
  std::erase_if(inputs, [&](const DeclaredPort& input) { return options.constants.contains(input.name); });
  if (inputs.size() == 1) return inputs[0].name;
  throw InputError("--input {} does not say which input it is for\nwrite it as NAME=FILE; the model has {}",
                   quote(file.path.string()), names_of(inputs));
}

}  // namespace

Tensor read_tensor_file(const fs::path& path, const std::string& name) {
  if (!has_extension(path, ".npz")) return has_extension(path, ".pb") ? read_tensor_proto(path) : read_npy(path);
  const Tensors arrays = read_npz(path);
  if (arrays.contains(name)) return arrays.at(name);
  if (arrays.size() == 1) return arrays.begin()->second;
  throw InputError("{} holds {} arrays, and none is named {}", quote(path.string()), arrays.size(), quote(name));
}

Tensors read_input_files(const std::vector<InputFile>& files, const ModelDescription& model,
                         const ImportOptions& options) {
  Tensors inputs;
  for (const InputFile& file : files) {
    if (file.name.empty() && has_extension(file.path, ".npz")) {
      for (const auto& [name, tensor] : read_archive(file.path, model).inputs) inputs[name] = tensor;
      continue;
    }
    const std::string name = input_for(file, model.inputs, options);
    if (file.name.empty() && inputs.contains(name)) throw InputError("--input is given twice for {}", quote(name));
    inputs[name] = read_tensor_file(file.path, name);
  }
  return inputs;
}

std::vector<fs::path> find_data_sets(const fs::path& folder) {
  if (has_extension(folder, ".npz")) return {folder};
  if (std::vector<fs::path> sets = numbered(folder, "test_data_set_", {""}); !sets.empty()) return sets;
  if (port_files(folder, "input").empty() && port_files(folder, "output").empty()) {
    throw InputError(
        "{} holds no test data\n--data takes a folder with input_0.pb, output_0.pb and so on, or with "
        "test_data_set_0, or a .npz file",
        quote(folder.string()));
  }
  return {folder};
}

DataSet read_data_set(const fs::path& folder, const ModelDescription& model) {
  const bool is_archive = has_extension(folder, ".npz");
  DataSet data = is_archive
                     ? read_archive(folder, model)
                     : DataSet{read_ports(folder, "input", model.inputs), read_ports(folder, "output", model.outputs)};
  for (size_t index = 0; !data.outputs.empty() && index < model.outputs.size(); ++index) {
    const std::string& name = model.outputs[index].name;
    if (data.outputs.contains(name)) continue;
    throw InputError("{} lacks {}", quote(folder.string()),
                     is_archive ? "the output " + quote(name) : fmt::format("output_{}.pb", index));
  }
  return data;
}

}  // namespace smelt
