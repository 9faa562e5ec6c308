#pragma once

#include "compiler/import/onnx_model.h"

/// Which of a model's tensors are one and the same.
namespace smelt::importer {

/// An input that --const gives has a negative number, where the model's own tensors have OnnxTensor::number.
int number_of_constant_input(const std::string& name, const ImportOptions& options);

bool is_identity(const OnnxNode& node);

/// Gives each reader of a trained vector an initialiser of its own, as training would have. Exporters merge those that
/// are equal, such as the biases of an untrained network.
void separate_shared_vectors(OnnxModel& model, ImportOptions& options);

}  // namespace smelt::importer
