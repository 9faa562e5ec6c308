#pragma once

#include "compiler/import/network.h"
#include "compiler/tools/refit/recipe.h"

namespace smelt {

/// The part of a tape that leads to `places`, whose values are its entries, and the limits that new weights could
/// break. What is computed twice alike, by several variants or strategies, is kept once.
Recipe cut_recipe(const Tape& tape, const Network& network, const std::vector<Recipe::Place>& places);

}  // namespace smelt
