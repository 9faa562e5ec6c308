#pragma once

#include <vector>

#include "compiler/tools/audit/facts.h"

namespace smelt::audit {

/// A way from an entry point to a function that allocates.
struct Allocation {
  std::vector<std::string> calls;  ///< From the entry point to the allocator, without the calls inside libraries.
  Location location;               ///< The last call in the project's own code.
};

/// The allocations of host memory, device memory, descriptors and graphs that `model`_run* and `model`_enqueue* can
/// reach, by the shortest way to each place. Throws InputError where the sources hold no such function or lack the
/// body of one on the way, as nothing would then be proved.
std::vector<Allocation> allocations_on_run_path(const Facts& facts, const std::string& model);

}  // namespace smelt::audit
