#pragma once

#include "compiler/import/constants.h"
#include "compiler/ir/custom.h"

namespace smelt::importer {

/// Imports the model's own definition of a node, for some inputs, and gives its outputs.
using Body = std::function<std::vector<ValueId>(const std::vector<ValueId>& inputs)>;

/// Runs a plugin's kernel on the CPU, with the node's constant inputs and seeded others. Throws InputError where it
/// misbehaves, or departs from `body`, which may be empty.
void try_out(Graph& graph, Constants& constants, const CustomKernel& kernel, const std::vector<ValueId>& inputs,
             const Body& body);

}  // namespace smelt::importer
