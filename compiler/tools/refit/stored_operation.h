#pragma once

#include <nlohmann/json_fwd.hpp>

#include "compiler/ir/operations.h"

/// Operations and their expressions as recipes store them. Every later smelt must read what this one writes, and
/// evaluate it alike: so everything goes by name, and an attribute that is absent has its default.
namespace smelt {

/// Throws an InternalError for an operation with an attribute that it does not know to store.
nlohmann::json store_operation(const Operation& operation);

/// These throw nlohmann's exceptions, or std::out_of_range for an unknown name.
Operation load_operation(const nlohmann::json& json);
DType load_type(const nlohmann::json& json);

}  // namespace smelt
