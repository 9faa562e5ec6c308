#pragma once

#include <map>
#include <string_view>

namespace smelt {

/// The files of kernels/, templates/ and runtime/, by their path in the repository, such as "runtime/model.h".
const std::map<std::string_view, std::string_view>& embedded_files();

}  // namespace smelt
