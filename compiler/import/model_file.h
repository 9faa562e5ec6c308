#pragma once

#include "compiler/import/onnx_model.h"

/// From files to a well-formed OnnxModel. All of these throw InputError.
namespace smelt::importer {

/// Reads a .onnx or .onnxtxt file, and says what the file is where it is neither.
OnnxModel load_model(const fs::path& path);

/// A node's inputs, and what its subgraphs capture.
std::vector<std::string_view> names_read(const OnnxNode& node);

/// Sorts the nodes so that each follows those that it reads, keeping their order where it can, and finds the graph's
/// captures. Refuses a cycle and a name that is defined twice.
void order_nodes(OnnxGraph& graph);

/// Refuses names that nothing defines, recursive functions, and a model beyond kMostNodes or kMostNesting.
void check_structure(const OnnxModel& model);

/// Refuses a negative extent, and a tensor beyond kMostAxes or kMostTensorBytes.
void check_size(const TensorType& type);

/// Checks a tensor's `location`, `offset` and `length` against the file. With links resolved, that must lie within the
/// folder of `source`, the file that names it, or of the file that `source` links to.
ExternalData locate_external_data(const std::map<std::string, std::string>& fields, const TensorType& type,
                                  const fs::path& source);

/// Refuses a sparse tensor whose values and indices do not fit its shape or each other.
void check_sparse(const OnnxTensor& tensor);

/// The tensor's elements, wherever and however they are kept.
Tensor read_tensor(const OnnxTensor& tensor);

/// A name from a model as it is, where it needs no quotes; otherwise quoted.
std::string printable(std::string_view name);

}  // namespace smelt::importer
