#pragma once

#include "compiler/import/network.h"
#include "compiler/tools/refit/recipe.h"

namespace smelt {

/// Where a network is another than the recipe's, as a cause for `refuse_misfit`.
std::optional<std::string> find_difference(const Compiled& compiled, const Recipe& recipe, const Network& network);

/// The block of weights, for a network without such a difference. It uses the reference evaluator, and no pass.
/// Throws an InputError where the network's values break what the compile assumed.
Tensor follow_recipe(const Compiled& compiled, const Recipe& recipe, const Network& network);

}  // namespace smelt
