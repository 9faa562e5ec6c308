#pragma once

#include <string>

namespace smelt {

/// "sm_90" gives 90. Throws InputError.
int parse_target(const std::string& text);

}  // namespace smelt
