#pragma once

#include "compiler/ir/program/variant.h"

namespace smelt {

/// A warning that lists the heavy products and attentions that run without tensor cores or cuDNN, by the reason for
/// that. Empty where there are none.
std::string describe_slow_steps(const std::vector<Variant>& variants);

}  // namespace smelt
