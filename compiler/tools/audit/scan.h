#pragma once

#include "compiler/tools/audit/compilation.h"
#include "compiler/tools/audit/facts.h"

namespace smelt::audit {

/// Parses the sources with Clang, on all cores. Their errors are among the facts.
Facts scan(const std::vector<Compilation>& compilations, const Toolkit& toolkit);

}  // namespace smelt::audit
