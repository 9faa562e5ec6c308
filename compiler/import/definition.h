#pragma once

#include "compiler/import/onnx_model.h"
#include "compiler/import/operators.h"

namespace smelt::importer {

/// How to check and import the nodes of one operator in one opset.
struct Definition {
  const Operator* entry = nullptr;
  Schema schema;
};

/// ONNX's own operator where `opsets` has it, and otherwise a nonstandard one of that name. An opset that is newer than
/// libonnx's is read as the newest, with a warning. Throws an InputError that says why an operator is not supported.
Definition definition_of(const OnnxNode& node, const Opsets& opsets);

}  // namespace smelt::importer
