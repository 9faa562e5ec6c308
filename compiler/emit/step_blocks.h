#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

#include "compiler/ir/program/program.h"

namespace smelt {

/// The data for each step's block in steps.cpp. `plans` receives each plan that it lacks, in the order of first use.
nlohmann::json step_blocks(const Program& program, std::vector<std::string_view>& plans);

}  // namespace smelt
