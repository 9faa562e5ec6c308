// Small hand-made programs. They let the emitter and the runtime be tested apart from the compiler.
#pragma once

#include "compiler/ir/program/variant.h"

namespace smelt::samples {

/// y = (x * w + 2 * w)[i], for x of 8 floats, i of 4 indices and w = 1, 2, ..., 8. Three kernels.
Program native(const std::string& name);

/// The same, but the addition is a plan for the mock cuDNN in `library_directory`.
Program with_cudnn(const std::string& name, const std::string& library_directory);

/// As `native`, with names that would break any file into which they were pasted, and two more outputs that are empty.
Program with_odd_names(const std::string& name);

/// Two variants: `native` on the first row of x alone, and `with_cudnn` on both rows.
std::vector<Variant> with_variants(const std::string& name, const std::string& library_directory);

/// factor = gain * i and y = x * factor, row by row, for i from 1 to 8. x is 1x4, 4x4, 16x4 or 2x8.
std::vector<Variant> with_batches(const std::string& name, float gain);

/// Appends x to the state `cache`, and gives y = cache * (1 + the sum of gain[0] + 10 * gain[1]) + sum. Variant 0 takes
/// up to 4 elements, and adds them to the state `sum`; variant 1 takes just one, and keeps `sum`.
std::vector<Variant> with_state(const std::string& name);

/// No inputs, steps, weights or arena; one empty output.
Program empty(const std::string& name);

}  // namespace smelt::samples
