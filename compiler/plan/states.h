#pragma once

#include <optional>

#include "compiler/ir/variant_graph.h"

namespace smelt {

/// Gives each state one capacity and one type in all the variants. A cache, which only collects what products then
/// read, takes the 16-bit type in `storage`. Throws InputError for a state that no variant could take again.
void lay_out_states(std::vector<VariantGraph>& variants, std::optional<DType> storage);

}  // namespace smelt
