#pragma once

#include "compiler/plan/options.h"
#include "compiler/tools/refit/recipe.h"

namespace smelt {

/// The contents of a weights file for a compiled model, from a retrained one that was imported with the recipe's flags.
/// It runs the passes again, finds each recorded step, and puts its weights where and how the recipe says. So it needs
/// no GPU, no tuning records and no cuDNN, and does not depend on today's kernels.
///
/// Throws an InputError that says what changed, if the model is another.
std::string refit(const Recipe& recipe, std::vector<VariantGraph> graphs,
                  const std::map<std::string, std::string>& literals, const CompileOptions& options);

}  // namespace smelt
