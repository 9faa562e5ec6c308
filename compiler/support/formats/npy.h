#pragma once

#include "compiler/ir/tensor.h"
#include "compiler/support/files.h"

namespace smelt {

/// Reads what `numpy.save` writes, exactly as a generated executable does. BF16 is NumPy's raw type "V2".
/// Throws InputError.
Tensor read_npy(const fs::path& path);

/// The same from a file's contents. `subject` names them in an error.
Tensor parse_npy(std::string contents, const std::string& subject);

/// Throws EnvironmentError.
void write_npy(const fs::path& path, const Tensor& tensor);

}  // namespace smelt
