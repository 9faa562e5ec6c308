#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/reference/evaluate.h"

namespace smelt {

inline Tensor floats(const Shape& shape, const std::vector<double>& elements) {
  return Tensor::of_reals(DType::F32, shape, elements);
}

/// 0, 1, 2, ...
inline Tensor ramp(const Shape& shape, DType type = DType::F32) {
  return Tensor::of_integers(type, shape, identity_order(element_count(shape)));
}

inline std::vector<double> reals(const Tensor& tensor) {
  std::vector<double> elements;
  for (int64_t i = 0; i < tensor.size(); ++i) elements.push_back(tensor.real(i));
  return elements;
}

/// The value that `build` makes of the inputs.
inline Tensor evaluate_one(const std::vector<Tensor>& inputs,
                           const std::function<ValueId(Graph&, const std::vector<ValueId>&)>& build) {
  Graph graph;
  std::vector<ValueId> ids;
  for (const Tensor& input : inputs) ids.push_back(graph.add_input("x", input.type(), input.shape()));
  graph.outputs.push_back({"y", build(graph, ids)});
  return reference::evaluate(graph, inputs)[0];
}

}  // namespace smelt
