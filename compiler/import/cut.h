#pragma once

#include "compiler/import/walker.h"

/// Ending a model early.
namespace smelt::importer {

/// Makes the tensors of `options.outputs`, if there are any, the graph's outputs, and clears that list. Drops the nodes
/// and inputs that they do not need, and the options for those inputs. Throws InputError for an unknown name.
void cut_model(OnnxGraph& graph, ImportOptions& options);

/// Where to end a walked graph so that it has no refused node: at the last tensors before those, or where these are
/// many, at the fewest that keep all its convolutions and products. Empty where over half of those would be lost.
std::vector<std::string> suggest_cut(const OnnxGraph& graph, const Scope& scope);

}  // namespace smelt::importer
