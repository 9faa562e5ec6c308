#pragma once

#include <string>

namespace smelt {

/// As `report`, unless this process has given the same notice before, as it would for each variant or data set.
void report_once(const std::string& message);

}  // namespace smelt
