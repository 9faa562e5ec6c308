#pragma once

#include "compiler/tools/verify/data_set.h"

namespace smelt {

/// The model's `count` outputs as ONNX Runtime computes them on the CPU, in the Python that SMELT_PYTHON names or else
/// in python3. Throws EnvironmentError where that lacks it, and InputError where it refuses the model.
std::vector<Tensor> run_onnxruntime(const fs::path& model, const std::map<std::string, Tensor>& inputs, size_t count);

}  // namespace smelt
