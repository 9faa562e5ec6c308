// The parts of a project that only a model with bounded dimensions or state has.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "compiler/emit/project.h"

namespace smelt {

/// The tables of runtime/lengths/rules.h, for lengths.cpp.inja. `states` is what the header's template gets.
nlohmann::json length_rules(const Project& project, const nlohmann::json& states);

/// It takes the lengths by value, so that the host need keep no buffer until a run starts.
KernelCode lengths_kernel(const Project& project);

}  // namespace smelt
