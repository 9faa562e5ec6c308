#pragma once

#include "compiler/driver/options.h"
#include "compiler/refit/recipe.h"

namespace smelt {

/// The contents of a weights file for a compiled model, from a retrained one that was imported with the recipe's flags.
/// It repeats the recipe's choices, so it needs no GPU, no tuning records and no cuDNN.
///
/// Throws an InputError that says what changed, unless the result has the recipe's layout hash.
std::string refit(const Recipe& recipe, std::vector<VariantGraph> graphs,
                  const std::map<std::string, std::string>& literals, const CompileOptions& options);

}  // namespace smelt
