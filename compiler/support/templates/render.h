#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace smelt {

/// Fills in an inja template, named by its path under templates/. A line that holds only a `{% statement %}` leaves
/// nothing behind, and templates may include each other by that same path. Safe to call from several threads.
std::string render(const std::string& path, const nlohmann::json& data);

}  // namespace smelt
