#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/support/files.h"

/// Values and file names as people type them.
namespace smelt {

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);

std::string trimmed(std::string_view text);

/// In any letter case. `extension` is in lower case, and has its dot.
bool has_extension(const fs::path& path, std::string_view extension);

/// The items of "1,2", "1, 2", "[1, 2]" or "(1,)", trimmed. "[]" has none.
std::vector<std::string> list_items(std::string_view text);

}  // namespace smelt
