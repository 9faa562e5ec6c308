#pragma once

#include <map>

#include "compiler/ir/tensor.h"
#include "compiler/support/files.h"

namespace smelt {

/// Reads what `numpy.savez` and `numpy.savez_compressed` write, by the arrays' names. Throws InputError.
std::map<std::string, Tensor> read_npz(const fs::path& path);

}  // namespace smelt
