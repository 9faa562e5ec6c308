#pragma once

#include <unordered_map>

#include "compiler/import/onnx_model.h"

namespace smelt::importer {

/// For the tensors of a graph and its branches: how many leading rows are all that the outputs depend on, even for
/// their shapes. Detectors keep the first hundred results of a suppression that has no limit of its own, and this lets
/// that stop early. A tensor that is not listed is not read at all.
std::unordered_map<std::string, int64_t> find_row_demand(const OnnxGraph& graph);

}  // namespace smelt::importer
