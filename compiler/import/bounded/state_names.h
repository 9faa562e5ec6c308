#pragma once

#include <map>

#include "compiler/import/import.h"

namespace smelt::importer {

/// For each input that --state names, the output that is its next value, or "" where the model has none.
/// Throws InputError for a pattern that names nothing.
std::map<std::string, std::string> match_states(const std::vector<DeclaredPort>& inputs,
                                                const std::vector<DeclaredPort>& outputs, const ImportOptions& options);

}  // namespace smelt::importer
