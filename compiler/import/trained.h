#pragma once

#include <set>

#include "compiler/import/onnx_model.h"

namespace smelt::importer {

/// The initialisers of a graph that are taken for weights, by name. It looks at types, shapes and readers, and never at
/// a value. `trainable` names those of one element that are weights whatever they look like.
std::map<std::string, Trained> find_trained(const OnnxGraph& body, const std::set<std::string>& trainable);

/// The initialisers of one element that may end up in the code, each with its value as text.
std::map<std::string, std::string> find_literals(const OnnxGraph& body, const std::set<std::string>& trainable);

/// A problem for each name of `trainable` that is no initialiser of the model.
std::vector<std::string> check_trainable(const OnnxGraph& body, const std::set<std::string>& trainable);

}  // namespace smelt::importer
