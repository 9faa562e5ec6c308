#pragma once

#include "compiler/plan/options.h"
#include "compiler/tools/refit/compiled.h"

namespace smelt {

/// The block of weights for a compiled model whose manifest has no recipe, from a retrained one that was imported with
/// the manifest's flags. It runs the passes again, finds each recorded step, and puts its weights where and how the
/// manifest says. So it does not depend on today's kernels, but today's passes must agree with those of that time.
///
/// Throws an InputError that says what changed, if the model is another.
Tensor rerun_passes(const Compiled& compiled, std::vector<VariantGraph> graphs,
                    const std::map<std::string, std::string>& literals, const CompileOptions& options);

}  // namespace smelt
