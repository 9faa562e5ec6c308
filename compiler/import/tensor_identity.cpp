#include "compiler/import/tensor_identity.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/import/model_file.h"
#include "compiler/import/trained.h"

namespace smelt::importer {

int number_of_constant_input(const std::string& name, const ImportOptions& options) {
  return -1 - static_cast<int>(std::distance(options.constants.begin(), options.constants.find(name)));
}

bool is_identity(const OnnxNode& node) {
  return node.full_type() == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1;
}

void separate_shared_vectors(OnnxModel& model, ImportOptions& options) {
  OnnxGraph& graph = model.graph;
  const std::map<std::string, Trained> trained = find_trained(graph, options.trainable);
  std::map<std::string, size_t> vectors;  // Their positions among the initialisers, under each of their names.
  for (size_t index = 0; index < graph.initializers.size(); ++index) {
    const OnnxTensor& tensor = graph.initializers[index];
    const bool is_vector = std::ranges::count(tensor.type.shape, 1) + 1 >= std::ssize(tensor.type.shape);
    if (trained.contains(tensor.name) && !options.constants.contains(tensor.name) && is_vector)
      vectors[tensor.name] = index;
  }
  std::set<size_t> taken;
  for (OnnxNode& node : graph.nodes) {
    for (std::string& input : node.inputs) {
      if (!vectors.contains(input)) continue;
      const size_t index = vectors.at(input);
      if (is_identity(node)) {
        vectors[node.outputs[0]] = index;
      } else if (!taken.insert(index).second) {
        OnnxTensor copy = graph.initializers[index];
        const bool is_certain = trained.at(copy.name).is_certain;
        const Tensor contents = read_tensor(copy);
        copy.data =
            Tensor::gather(contents.type(), contents.shape(), row_major_strides(contents.shape()), contents.bytes());
        copy.number = ++model.tensor_count;
        input = copy.name = fmt::format("{} (copy {})", copy.name, copy.number);
        if (is_certain) options.trainable.insert(copy.name);
        graph.initializers.push_back(std::move(copy));
      }
    }
  }
}

}  // namespace smelt::importer
