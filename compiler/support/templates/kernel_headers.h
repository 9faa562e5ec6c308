#pragma once

#include <string>
#include <vector>

namespace smelt {

/// An embedded header, such as "kernels/families/map.cuh", and then all those that it includes at any depth.
std::vector<std::string> with_included_headers(const std::string& path);

}  // namespace smelt
