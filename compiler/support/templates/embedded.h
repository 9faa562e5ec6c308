#pragma once

#include <map>
#include <string_view>

namespace smelt {

/// The files of kernels/, runtime/, serving/ and templates/, by their path in the repository, as in "runtime/model.h".
const std::map<std::string_view, std::string_view>& embedded_files();

}  // namespace smelt
