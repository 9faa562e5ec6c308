#pragma once

#include <functional>

#include "compiler/plan/lower/groups.h"

namespace smelt {

/// Adds larger groups, made by joining those in which each one's result is read by the next alone. It keeps those for
/// which there is a kernel, so it need not know what the kernels look for.
///
///   {conv, map}, {conv, map}, {conv}   ->   also {conv, map, conv, map}, {conv, map, conv}, {conv, map, conv, map,
///   conv}
void add_chains(const Graph& graph, std::vector<Group>& groups, const std::function<bool(const Task&)>& has_kernel);

}  // namespace smelt
