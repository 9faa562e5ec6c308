#pragma once

#include <nlohmann/json.hpp>

#include "compiler/ir/program/candidate.h"

/// Candidates and measurements as tuning records spell them. Members at their default are left out.
namespace smelt {

using Json = nlohmann::ordered_json;

void to_json(Json& json, const Candidate& candidate);
void from_json(const Json& json, Candidate& candidate);
void to_json(Json& json, const Measurement& measurement);
void from_json(const Json& json, Measurement& measurement);

/// Throws InputError for an unknown name.
BackendId backend_named(const std::string& name);

}  // namespace smelt
