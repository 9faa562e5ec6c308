#pragma once

#include "compiler/emit/manifest.h"

namespace smelt {

/// Checks the layout, size and checksum of the weights in a weights file or, if they are embedded, in a binary. It
/// needs no GPU. Throws InputError.
void check_weights(const fs::path& file, const Manifest& manifest);

}  // namespace smelt
