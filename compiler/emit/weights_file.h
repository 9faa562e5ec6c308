#pragma once

#include <string>
#include <vector>

#include "compiler/ir/program/variant.h"

namespace smelt {

/// A hash of what the variants compute and of where and how each reads its weights, and of no weight's value.
std::string weights_layout_of(const std::vector<Variant>& variants);

/// The contents of a weights file.
std::string weights_file(const std::string& layout, const Tensor& weights);

}  // namespace smelt
