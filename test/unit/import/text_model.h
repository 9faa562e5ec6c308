#pragma once

#include <gmock/gmock.h>

#include "compiler/import/import.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/verify.h"
#include "compiler/support/error.h"

namespace smelt {

/// A model in ONNX's text syntax, from its graph on, in a file.
class TextModel {
 public:
  explicit TextModel(const std::string& text, int opset = 21) {
    write_file(path(), "<ir_version: 10, opset_import: [\"\": " + std::to_string(opset) + ", \"local\": 1]>\n" + text);
  }

  fs::path path() const { return folder_.path() / "model.onnxtxt"; }

  Graph import(const ImportOptions& options = {}) const {
    Graph graph = import_model(path(), options);
    verify(graph, "import");
    return graph;
  }

  /// The first output's elements.
  std::vector<double> run(const std::vector<std::vector<double>>& inputs = {}) const {
    const Graph graph = import();
    std::vector<Tensor> tensors;
    for (const Port& port : graph.inputs) {
      tensors.push_back(Tensor::of_reals(graph[port.value].type, graph[port.value].shape, inputs.at(tensors.size())));
    }
    const Tensor output = reference::evaluate(graph, tensors).front().converted(DType::F64);
    return {output.data<double>(), output.data<double>() + output.size()};
  }

  /// The message with which the model is refused.
  std::string refusal(const ImportOptions& options = {}) const {
    try {
      import(options);
    } catch (const InputError& error) {
      return error.what();
    }
    return "the model was accepted";
  }

 private:
  TemporaryDirectory folder_;
};

inline auto near(const std::vector<double>& expected) {
  return testing::Pointwise(testing::DoubleNear(1e-5), expected);
}

}  // namespace smelt
