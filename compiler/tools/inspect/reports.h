#pragma once

#include <string>

#include "compiler/import/import.h"
#include "compiler/tools/inspect/compiled_model.h"

/// What `smelt inspect` prints.
namespace smelt {

/// Inputs, outputs, operators, and all that keeps the model from compiling.
std::string model_report(const ModelDescription& model);

/// Steps, memory and libraries.
std::string folder_report(const CompiledModel& model);

/// The same and more as an HTML page, which has no script and loads nothing.
std::string folder_page(const CompiledModel& model);

}  // namespace smelt
